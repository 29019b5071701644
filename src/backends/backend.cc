#include "backends/backend.h"

#include <algorithm>

#include "backends/onnxruntime/backend.h"
#include "backends/saved.h"
#include "base/fail.h"
#include "base/files.h"
#include "base/platform/system.h"
#include "base/text.h"
#include "emit/emit.h"
#include "emit/writer.h"
#include "graph/order.h"
#include "io/onnx.h"
#include "plan/metadata.h"
#include "prepare/rewrites.h"

namespace octile {
namespace {

class LoadedSession final : public LoadedModel {
 public:
  LoadedSession(const Graph& graph, const SessionSettings& settings) : session_(graph, settings) {}

  std::vector<Tensor> run(const Sample& sample) const override { return session_.run(sample); }
  void feed(const Sample& sample) const override { session_.feed(sample); }
  bool is_reentrant() const override { return true; }
  std::string runtime() const override { return "ONNX Runtime " + onnxruntime_version(); }

 private:
  Session session_;
};

}  // namespace

Graph Backend::emit(Graph equalised, const Plan& plan, const Target& target, Monitor& monitor) const {
  if (const std::int64_t opset = opset_for(plan, target); equalised.opset() < opset)
    convert_opset(equalised, opset, monitor);
  Writer writer(equalised, plan, target);
  shift_biases(equalised, plan);
  write_activation_sites(writer);
  write_hard_sigmoids(writer);
  write_constant_sites(writer, [&](const Site& site) { return write_own_weights(writer, site); });
  // Any target file may say that its runtime rewrites graphs as ONNX Runtime does.
  if (target.rewrites_eagerly) {
    guard_against_rewrites(writer);
  } else if (target.fully_integer) {
    guard_float_layers(writer);
  }
  remove_unused(equalised);
  store_decisions(equalised, plan);
  store_runtime(equalised, target);
  return equalised;
}

Graph Backend::emit_in_format(Graph equalised, const Plan& plan, const Target& target, const Options& options,
                              Monitor& monitor) const {
  Graph quantized = in_format(emit(std::move(equalised), plan, target, monitor), options);
  narrow_floats(quantized, plan, target);
  if (plan.exposes_layers) share_equal_constants(quantized);
  const std::optional<Release> release = Release::from(options.runtime_version);
  if (!release) return quantized;
  keep_to(*release, quantized);
  if (const std::optional<RuntimeNeed> need = need_of(quantized); need && Release::from(need->version) > release) {
    fail_limit("--runtime-version {} cannot be met: {} needs {} {}. Raise it, or choose another --mode or export",
               options.runtime_version, need->reason, need->runtime, need->version);
  }
  return quantized;
}

Artifact Backend::finish(Graph equalised, Plan& plan, const Build& build) const {
  const Stage stage(build.monitor, "Emitting");
  Graph quantized = emit_in_format(std::move(equalised), plan, build.target, build.options, build.monitor);
  platform::trim_heap();
  if (!build.options.integer_io) return {std::move(quantized)};
  if (const std::vector<std::string> still_float = make_ends_integer(quantized); !still_float.empty()) {
    fail_input("--integer-io cannot be met: a float operator touches {}. Try --quantize-all, or cut that operator off",
               listed(still_float));
  }
  build.monitor.note("the scales and zero points of the integer inputs and outputs are in the model's metadata");
  // The check runs the model with float ends, so it would not show that this very one loads.
  if (!build.options.no_verify) Backend::load(quantized, build.session);
  return {std::move(quantized)};
}

std::unique_ptr<LoadedModel> Backend::load_session(const Graph& graph, const SessionSettings& settings) {
  return std::make_unique<LoadedSession>(graph, settings);
}

std::unique_ptr<LoadedModel> Backend::load(const Graph& graph, const SessionSettings& settings, Floats) const {
  // This machine's integer kernels may saturate where those of other hardware do not.
  SessionSettings literal = settings;
  literal.literal = true;
  return load_session(graph, literal);
}

std::unique_ptr<LoadedModel> Backend::load_file(const std::filesystem::path& path, const Graph&, const SessionSettings&,
                                                Floats) const {
  fail_input("'{}' is {}, which cannot be run from its file. 'octile quantize' checks it when it makes it", utf8(path),
             runtime_of_file(path)->file_kind);
}

std::vector<std::filesystem::path> Backend::files_of(const std::filesystem::path& path) const {
  if (runtime_of_file(path) != nullptr) return {path};
  return {path, std::filesystem::path(path).concat(".data")};
}

void Backend::save(const Artifact& artifact, const std::filesystem::path& path, Monitor& monitor) const {
  if (artifact.compiled) return write_file(path, artifact.compiled->bytes());
  write_onnx(artifact.graph, path, monitor);
}

const RuntimeFacts* runtime_of_file(const std::filesystem::path& path) {
  const std::string ending = lower_case(utf8(path.extension()));
  for (const auto& [name, runtime] : known_runtimes()) {
    if (!ending.empty() && runtime.file_ending == ending) return &runtime;
  }
  return nullptr;
}

void check_file_kind(const std::filesystem::path& path, const Target& target) {
  const RuntimeFacts* owner = runtime_of_file(path);
  if (owner != nullptr && owner->name != target.runtime.name) {
    std::vector<std::string> fitting = builtin_targets();
    std::erase_if(fitting, [&](const std::string& name) { return load_target(name).runtime.name != owner->name; });
    fail_input("'{}' would be {}, but the target is '{}'. Add --target {}, or end the name in {}", utf8(path),
               owner->file_kind, target.name, joined(fitting, " or "),
               target.runtime.compiles ? target.runtime.file_ending : ".onnx");
  }
  if (owner == nullptr && target.runtime.compiles) {
    fail_input("the target '{}' makes {}, and '{}' is not named so. End the name in {}", target.name,
               target.runtime.file_kind, utf8(path), target.runtime.file_ending);
  }
}

}  // namespace octile
