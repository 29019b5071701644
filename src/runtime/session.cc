#include "runtime/session.h"

#include <optional>

#include "base/fail.h"
#include "base/file_watch.h"
#include "base/platform/system.h"
#include "base/text.h"
#include "io/mapped_weights.h"
#include "io/onnx.h"
#include "runtime/fixed_noise.h"
#include "runtime/ort.h"
#include "runtime/output_values.h"
#include "runtime/own_dequantizers.h"
#include "runtime/tap_operator.h"
#include "runtime/watchdog.h"
#include "runtime/without_fp4.h"

namespace octile {
namespace {

using ort::api;
using ort::check;
using OwnedValue = ort::Owned<OrtValue>;

// The first versions that take a folder for an in-memory model's weights, and that can cancel loading.
constexpr int kMapsWeightsSince = 22;
constexpr int kCancelsLoadSince = 22;

const OrtMemoryInfo* cpu_memory() {
  static const OrtMemoryInfo* const cpu = [] {
    OrtMemoryInfo* made = nullptr;
    check(api().CreateCpuMemoryInfo(OrtDeviceAllocator, OrtMemTypeDefault, &made));
    return made;
  }();
  return cpu;
}

OwnedValue borrow(const Tensor& tensor) {
  OrtValue* value = nullptr;
  check(api().CreateTensorWithDataAsOrtValue(cpu_memory(), const_cast<std::byte*>(tensor.bytes().data()),
                                             tensor.bytes().size(), tensor.shape().data(), tensor.shape().size(),
                                             static_cast<ONNXTensorElementDataType>(tensor.type()), &value));
  return {value, api().ReleaseValue};
}

ort::Owned<OrtSessionOptions> options_for(const SessionSettings& settings) {
  OrtSessionOptions* made = nullptr;
  check(api().CreateSessionOptions(&made));
  ort::Owned<OrtSessionOptions> options(made, api().ReleaseSessionOptions);
  check(api().SetIntraOpNumThreads(made, settings.threads));
  check(api().SetSessionLogSeverityLevel(made, ORT_LOGGING_LEVEL_FATAL));
  check(api().AddSessionConfigEntry(made, "session.force_spinning_stop", "1"));
  // The pattern's single block comes on top of what the first run left in the arena.
  check(api().DisableMemPattern(made));
  std::vector<std::string> left_out;
  if (settings.literal) {
    check(api().AddSessionConfigEntry(made, "session.disable_quant_qdq", "1"));
    // These drop a Relu before an FP8 quantizer, whose zero point they take for its lowest code.
    left_out = {"ReluQuantRewrite", "ClipQuantRewrite"};
  }
  if (settings.brief) {
    check(api().SetSessionGraphOptimizationLevel(made, ORT_ENABLE_EXTENDED));
    left_out.insert(left_out.end(), {"CommonSubexpressionElimination", "ConstantSharing"});
  }
  if (!left_out.empty())
    check(
        api().AddSessionConfigEntry(made, "optimization.disable_specified_optimizers", joined(left_out, ";").c_str()));
  if (settings.frugal) check(api().DisableCpuMemArena(made));
  if (!settings.optimise) check(api().SetSessionGraphOptimizationLevel(made, ORT_DISABLE_ALL));
  if (!settings.optimised_model.empty()) {
    check(api().SetOptimizedModelFilePath(made, settings.optimised_model.c_str()));
    const std::string weights = utf8(settings.optimised_model.filename()) + ".data";
    check(
        api().AddSessionConfigEntry(made, "session.optimized_model_external_initializers_file_name", weights.c_str()));
  }
  if (!settings.profile_prefix.empty()) check(api().EnableProfiling(made, settings.profile_prefix.c_str()));
  for (const std::filesystem::path& library : settings.op_libraries) {
    check(api().RegisterCustomOpsLibrary_V2(made, std::filesystem::absolute(library).c_str()),
          text("cannot load --op-library '{}'", utf8(library)));
  }
  if (!settings.provider.name.empty()) append_provider(made, settings.provider);
  return options;
}

/// Gives what must stay alive as long as the session: some versions copy these weights, and others borrow them.
std::vector<OwnedValue> add_weights(OrtSessionOptions* options, const LoadableModel& model) {
  if (!model.folder.empty()) {
    check(api().AddSessionConfigEntry(options, "session.model_external_initializers_file_folder_path",
                                      utf8(model.folder).c_str()));
  }
  std::vector<OwnedValue> owned;
  std::vector<const char*> names;
  std::vector<const OrtValue*> values;
  for (const auto& [name, tensor] : model.in_memory) {
    names.push_back(name.c_str());
    values.push_back(owned.emplace_back(borrow(tensor)).get());
  }
  if (!names.empty()) check(api().AddExternalInitializers(options, names.data(), values.data(), names.size()));
  return owned;
}

/// Gives the session's arena a first region in huge pages. That spares page faults, and the region takes no memory
/// until tensors fill it.
void seed_arena(const OrtSession* session) {
  constexpr std::size_t kBytes = 32 << 20;
  OrtAllocator* made = nullptr;
  check(api().CreateAllocator(session, cpu_memory(), &made));
  const ort::Owned<OrtAllocator> arena(made, api().ReleaseAllocator);
  void* region = nullptr;
  check(api().AllocatorAlloc(made, kBytes, &region));
  platform::prefer_huge_pages({static_cast<std::byte*>(region), kBytes});
  check(api().AllocatorFree(made, region));
}

void check_unless_stopped(OrtStatus* status, const std::stop_token& stop, std::string_view doing) {
  if (status == nullptr || !stop.stop_requested()) return check(status, doing);
  api().ReleaseStatus(status);
  throw Error(ErrorKind::interrupted, "interrupted");
}

/// The innermost node that a failed run was in. ONNX Runtime names one for each body that the failure passed through.
std::string_view failed_node(std::string_view message) {
  constexpr std::string_view kBefore = " node. Name:'", kAfter = "' Status Message:";
  const std::size_t start = message.rfind(kBefore);
  if (start == std::string_view::npos) return {};
  message.remove_prefix(start + kBefore.size());
  return message.substr(0, message.find(kAfter));
}

}  // namespace

struct Session::State {
  State(const Graph& graph, const SessionSettings& settings)
      : label(graph.facts.label), files(files_behind(graph)), watchdog(graph, settings.limit, settings.stop) {}

  std::vector<OwnedValue> run(const Sample& sample, void* context) const;

  std::string label;
  FileLoan files;
  Watchdog watchdog;
  std::vector<std::string> outputs;
  std::optional<TapOperators> taps;
  LoadableModel model;
  std::vector<OwnedValue> weights;
  ort::Owned<OrtSessionOptions> options{nullptr, nullptr};  // holds the operator libraries open
  ort::Owned<OrtSession> session{nullptr, nullptr};
};

Session::Session(const Graph& graph, const SessionSettings& settings, std::vector<Tap> taps)
    : state_(std::make_unique<State>(graph, settings)) {
  State& state = *state_;
  state.files.require_unchanged();
  for (const ValueId output : graph.outputs()) state.outputs.push_back(graph.value(output).name());
  const OrtEnv* environment = ort::environment();
  state.options = options_for(settings);
  OrtSessionOptions* options = state.options.get();

  const bool from_files = ort::minor_version() >= kMapsWeightsSince && settings.optimised_model.empty();
  const auto hand_over = [&](const Graph& loaded) {
    const std::optional<Graph> repeatable = with_fixed_noise(loaded);
    const Graph& usable = repeatable ? *repeatable : loaded;
    const std::optional<Graph> wider = without_fp4(usable);
    const Graph& runnable = wider ? *wider : usable;
    const std::optional<Graph> separate = with_own_dequantizers(runnable);
    state.model = serialise_for_runtime(separate ? *separate : runnable, from_files);
  };
  if (taps.empty()) {
    hand_over(graph);
  } else {
    Graph tapped = graph;
    insert_taps(tapped, taps);
    hand_over(tapped);
    check(api().AddCustomOpDomain(options, state.taps.emplace(std::move(taps)).domain()));
  }
  state.weights = add_weights(options, state.model);

  const std::stop_callback cancel(settings.stop, [options] {
    if (ort::minor_version() >= kCancelsLoadSince)
      api().ReleaseStatus(api().SessionOptionsSetLoadCancellationFlag(options, true));
  });
  const std::string bytes = std::move(state.model.bytes);
  OrtSession* session = nullptr;
  OrtStatus* status = api().CreateSessionFromArray(environment, bytes.data(), bytes.size(), options, &session);
  ort::Owned<OrtStatus> failure(status, api().ReleaseStatus);
  state.session = {session, api().ReleaseSession};
  state.files.require_unchanged();  // the runtime opened them by name
  const bool unknown_operator =
      status != nullptr &&
      std::string_view(api().GetErrorMessage(status)).find("is not a registered") != std::string_view::npos;
  check_unless_stopped(failure.release(), settings.stop,
                       text("ONNX Runtime {} cannot load '{}'{}", ort::version(), state.label,
                            unknown_operator ? " (name the library of a custom operator with --op-library)" : ""));
  if (settings.huge_pages) seed_arena(session);
}

Session::~Session() = default;

std::vector<OwnedValue> Session::State::run(const Sample& sample, void* context) const {
  std::vector<OwnedValue> owned;
  std::vector<const char*> input_names, output_names;
  std::vector<const OrtValue*> inputs;
  for (const auto& [name, tensor] : sample) {
    input_names.push_back(name.c_str());
    inputs.push_back(owned.emplace_back(borrow(tensor)).get());
  }
  for (const std::string& name : outputs) output_names.push_back(name.c_str());

  OrtRunOptions* made = nullptr;
  check(api().CreateRunOptions(&made));
  const ort::Owned<OrtRunOptions> run_options(made, api().ReleaseRunOptions);
  const Watchdog::Run watched(watchdog);
  const std::stop_callback terminate(watched.token(),
                                     [made] { api().ReleaseStatus(api().RunOptionsSetTerminate(made)); });
  std::vector<OrtValue*> results(outputs.size());
  TapRun tap_run(context);
  OrtStatus* status = api().Run(session.get(), made, input_names.data(), inputs.data(), inputs.size(),
                                output_names.data(), results.size(), results.data());
  owned.clear();
  for (OrtValue* result : results) owned.emplace_back(result, api().ReleaseValue);
  if (status == nullptr) return owned;
  ort::Owned<OrtStatus> failure(status, api().ReleaseStatus);
  files.require_unchanged();
  if (tap_run.failure) std::rethrow_exception(tap_run.failure);
  watched.throw_if_ended(failed_node(api().GetErrorMessage(status)));
  check(failure.release(), text("ONNX Runtime cannot run '{}'", label));
  return owned;
}

std::vector<Tensor> Session::run(const Sample& sample, void* context) const {
  std::vector<Tensor> outputs;
  for (const OwnedValue& value : state_->run(sample, context)) outputs.push_back(copy_out(value.get()));
  return outputs;
}

std::vector<Tensor> Session::run_borrowed(const Sample& sample, void* context) const {
  std::vector<Tensor> outputs;
  for (OwnedValue& value : state_->run(sample, context)) outputs.push_back(borrow_out(std::move(value)));
  return outputs;
}

void Session::feed(const Sample& sample, void* context) const { state_->run(sample, context); }

std::filesystem::path Session::end_profiling() {
  OrtAllocator* allocator = nullptr;
  check(api().GetAllocatorWithDefaultOptions(&allocator));
  char* name = nullptr;
  check(api().SessionEndProfiling(state_->session.get(), allocator, &name));
  std::filesystem::path path = path_from_utf8(name);
  check(api().AllocatorFree(allocator, name));
  return path;
}

std::string onnxruntime_version() { return std::string(ort::version()); }

}  // namespace octile
