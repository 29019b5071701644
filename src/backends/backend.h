#pragma once

// Everything that differs between runtimes. A back end is a folder here with a runtime.json. Where plain Q/DQ will not
// do, it also has a class derived from Backend, and one line in backends/list.cc.

#include <cstddef>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/monitor.h"
#include "base/release.h"
#include "octile/options.h"
#include "octile/plan.h"
#include "octile/report.h"
#include "runtime/session.h"
#include "targets/target.h"

namespace octile {

struct Scopes;
struct StatisticsData;
struct Writer;

/// A model on a back end's runtime.
class LoadedModel : public Runner {
 public:
  /// With its version, such as "ONNX Runtime 1.24.2".
  virtual std::string runtime() const = 0;
  /// Runs the model without copying its outputs, for timing.
  virtual void feed(const Sample& sample) const = 0;
  /// Whether several threads may run it at once.
  virtual bool is_reentrant() const { return false; }
  /// How many layers ran in integer, if the runtime tells. Ask after a run.
  virtual std::optional<std::size_t> integer_layers() const { return std::nullopt; }
};

/// What a target's compiler made. It runs only in a simulator, which is slow to start.
class CompiledModel {
 public:
  CompiledModel() = default;
  CompiledModel(const CompiledModel&) = delete;
  CompiledModel& operator=(const CompiledModel&) = delete;
  virtual ~CompiledModel() = default;

  virtual const std::string& bytes() const = 0;
  /// The outputs for each of the float model's feeds.
  virtual std::vector<std::vector<Tensor>> run_all(std::span<const Sample> samples) const = 0;
  /// The feed on which to run the float model for a fair comparison. It differs where preprocessing is compiled in.
  virtual Sample as_seen(const Sample& sample) const = 0;
};

/// A finished result.
struct Artifact {
  Graph graph;  ///< the quantized model, or the float one that was compiled
  std::shared_ptr<const CompiledModel> compiled;
};

/// What a back end may need to finish a result.
struct Build {
  const Target& target;
  const Options& options;
  const Scopes& scopes;
  const StatisticsData& statistics;
  SessionSettings session;
  int threads = 1;
  Monitor& monitor;
};

/// What a runtime computes float operators in.
enum class Floats { float32, runtime_default };

struct OperatorTotal {
  std::size_t nodes = 0;
  double ms = 0;
};
/// By kind of operator, after the runtime's fusions.
using OperatorTotals = std::map<std::string, OperatorTotal>;

/// Serves as it is for hardware that takes standard Q/DQ, whose results are simulated in float.
class Backend {
 public:
  Backend() = default;
  Backend(const Backend&) = delete;
  Backend& operator=(const Backend&) = delete;
  virtual ~Backend() = default;

  /// Throws, before any time is spent, if the runtime cannot take the model or the options.
  virtual void check(const Graph& /*prepared*/, const Target&, const Options&, Monitor&) const {}
  /// The quantized model that the plan makes of the equalised float model, at the opset that it needs.
  Graph emit(Graph equalised, const Plan& plan, const Target& target, Monitor& monitor) const;
  /// The same in the form that the options ask for and that the runtime is quickest at.
  Graph emit_in_format(Graph equalised, const Plan& plan, const Target& target, const Options& options,
                       Monitor& monitor) const;
  /// Makes the result. A compiler writes its own decisions back into the plan.
  virtual Artifact finish(Graph equalised, Plan& plan, const Build& build) const;

  /// The oldest version of the runtime that loads the model. Nothing where its versions are not known.
  virtual std::optional<RuntimeNeed> need_of(const Graph&) const { return std::nullopt; }

  /// Why the runtime cannot be used here, such as "is not installed". Empty if it can.
  virtual std::string absence() const { return ""; }
  bool installed() const { return absence().empty(); }
  /// Of the runtime that is installed, where results may need a later one.
  virtual std::optional<Release> release() const { return std::nullopt; }
  /// What `Floats::runtime_default` means on this machine, such as "bf16".
  virtual std::string default_float_type() const { return "float32"; }
  virtual std::unique_ptr<LoadedModel> load(const Graph& graph, const SessionSettings& settings,
                                            Floats floats = Floats::float32) const;
  /// Loads a file of the runtime's own kind, which must take and give what `like` does.
  virtual std::unique_ptr<LoadedModel> load_file(const std::filesystem::path& path, const Graph& like,
                                                 const SessionSettings& settings, Floats floats) const;
  /// Empty where this machine's times say nothing about the target.
  virtual OperatorTotals profile(const Graph&, const Sample&, const SessionSettings&) const { return {}; }

  /// Every file that saving to `path` may write.
  virtual std::vector<std::filesystem::path> files_of(const std::filesystem::path& path) const;
  /// Throws if a tool that `save` will need is missing.
  virtual void check_output(const std::filesystem::path&, Monitor&) const {}
  /// The path has passed `check_file_kind`.
  virtual void save(const Artifact& artifact, const std::filesystem::path& path, Monitor& monitor) const;

 protected:
  /// Writes a site of weights in a form of the runtime's own, if it has one for it.
  virtual bool write_own_weights(Writer&, const Site&) const { return false; }
  /// Drops what the model claims and does not need, where that release would refuse it.
  virtual void keep_to(Release, Graph&) const {}
  /// A last rewrite of the emitted model.
  virtual Graph in_format(Graph quantized, const Options&) const { return quantized; }
  /// On the engine that calibration runs on.
  static std::unique_ptr<LoadedModel> load_session(const Graph& graph, const SessionSettings& settings);
};

const Backend& backend_for(const RuntimeFacts& runtime);
inline const Backend& backend_for(const Target& target) { return backend_for(target.runtime); }

/// The runtime whose own kind of file has this name's ending. Null for ONNX.
const RuntimeFacts* runtime_of_file(const std::filesystem::path& path);
/// Throws unless the target's results can be saved under a name with this ending.
void check_file_kind(const std::filesystem::path& path, const Target& target);

}  // namespace octile
