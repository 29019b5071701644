#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <span>
#include <stop_token>
#include <string>
#include <vector>

#include "graph/graph.h"
#include "octile/inputs.h"
#include "runtime/providers.h"

namespace octile {

class Monitor;

/// A loaded model, on any runtime.
class Runner {
 public:
  Runner() = default;
  Runner(const Runner&) = delete;
  Runner& operator=(const Runner&) = delete;
  virtual ~Runner() = default;

  /// The model's outputs, in order. A sequence or map comes back as one tensor of its values, and text undefined.
  virtual std::vector<Tensor> run(const Sample& sample) const = 0;
};

/// A live float32 activation.
struct Activation {
  std::span<const float> values;
  std::span<const std::int64_t> shape;
};

/// A callback placed inline after a float32 value. It is called on the thread that called `run`.
struct Tap {
  ValueId value = kNone;
  /// Sees the buffer without a copy. `context` is what was passed to `run`.
  std::function<void(const Activation&, void* context)> observe;
  /// Instead of `observe`: may change what `readers` get. `out` is the activation's own memory, made writable.
  std::function<void(const Activation&, std::span<float> out, void* context)> rewrite;
  std::vector<Use> readers;  ///< for `rewrite`; empty for all, outputs included
};

inline constexpr double kDefaultSampleSeconds = 3600;

/// How long one run of a model may take.
struct RunLimit {
  double seconds = kDefaultSampleSeconds;
  Monitor* monitor = nullptr;  ///< if set, it is warned of a long run, and must outlive the session
};

struct SessionSettings {
  int threads = 1;  ///< within one run
  bool optimise = true;
  bool literal = false;     ///< compute Q/DQ in float as written, without fusing it into integer kernels
  bool brief = false;       ///< it runs too few times to repay rearranging the weights of float convolutions
  bool frugal = false;      ///< give memory back between operators, at some cost in time
  bool huge_pages = false;  ///< for its first tensors, which speeds up a few runs but takes some more memory
  std::vector<std::filesystem::path> op_libraries;
  Provider provider;
  std::filesystem::path optimised_model;  ///< if set, the graph that really runs is written here
  std::filesystem::path profile_prefix;   ///< if set, operators are timed; see `end_profiling`
  std::stop_token stop;
  RunLimit limit;
};

/// A graph loaded in ONNX Runtime. Many threads may run it at once. Failures are input errors in the runtime's words.
class Session final : public Runner {
 public:
  explicit Session(const Graph& graph, const SessionSettings& settings = {}, std::vector<Tap> taps = {});
  ~Session() override;

  std::vector<Tensor> run(const Sample& sample) const override { return run(sample, nullptr); }
  std::vector<Tensor> run(const Sample& sample, void* context) const;
  /// Spares the copy, for outputs that are read and dropped. They keep all of the session's memory alive.
  std::vector<Tensor> run_borrowed(const Sample& sample, void* context = nullptr) const;
  /// Runs the model for its taps alone.
  void feed(const Sample& sample, void* context = nullptr) const;
  /// The path of ONNX Runtime's JSON trace.
  std::filesystem::path end_profiling();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// Such as "1.24.2".
std::string onnxruntime_version();

}  // namespace octile
