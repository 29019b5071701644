#include "backends/openvino/runner.h"

#include <algorithm>
#include <mutex>

#include "backends/openvino/api.h"
#include "backends/openvino/backend.h"
#include "base/fail.h"
#include "base/files.h"
#include "base/platform/system.h"
#include "base/text.h"
#include "graph/convert.h"
#include "runtime/fixed_noise.h"
#include "runtime/watchdog.h"

namespace octile {
namespace {

using openvino::api;
using openvino::Buffer;
using openvino::check;
using openvino::Owned;

struct Input {
  std::string name;
  DataType type = DataType::undefined;
};

void throw_if_stopped(const std::stop_token& stop) {
  if (stop.stop_requested()) throw Error(ErrorKind::interrupted, "interrupted");
}

/// Aligned, and in the input's type.
Tensor feed_for(const Input& input, const Sample& sample) {
  auto found = sample.find(input.name);
  if (found == sample.end()) found = sample.find("");
  if (found == sample.end()) fail_input("the sample has nothing for input '{}'", input.name);
  return converted(found->second, input.type);
}

Owned<Buffer> view_of(const Tensor& tensor, const std::string& name) {
  const std::optional<int> type = openvino::element_type_of(tensor.type());
  if (!type) fail_input("input '{}' is {}, which cannot be fed to OpenVINO", name, name_of(tensor.type()));
  Shape shape = tensor.shape();
  const openvino::Extent extent{static_cast<std::int64_t>(shape.size()), shape.data()};
  Buffer* buffer = nullptr;
  check(tensor.size() == 0 ? api().create_buffer(*type, extent, &buffer)
                           : api().view_buffer(*type, extent, const_cast<std::byte*>(tensor.bytes().data()), &buffer),
        "take an input");
  return {buffer, api().free_buffer};
}

Tensor copy_of(const Buffer* buffer) {
  int element_type = 0;
  check(api().buffer_type(buffer, &element_type), "read an output");
  const DataType type = openvino::data_type_of(element_type);
  if (type == DataType::undefined) return {};
  openvino::Extent extent;
  const openvino::Status status = api().buffer_extent(buffer, &extent);
  if (status != openvino::kInvalidArgument) check(status, "read an output");  // that is its answer for a scalar
  Shape shape(extent.sizes, extent.sizes + extent.rank);
  api().free_extent(&extent);
  if (element_count(shape) == 0) return Tensor::allocate(type, std::move(shape));
  void* data = nullptr;
  std::size_t bytes = 0;
  check(api().buffer_bytes(buffer, &bytes), "read an output");
  check(api().buffer_data(buffer, &data), "read an output");
  return Tensor::copy_of(type, std::move(shape), {static_cast<const std::byte*>(data), bytes});
}

LayerRun describe(const openvino::NodeProfile& node) {
  LayerRun layer{.name = node.name,
                 .type = node.type,
                 .exec_type = node.exec_type,
                 .seconds = static_cast<double>(node.real_microseconds) * 1e-6};
  const auto mentions = [&](std::string_view word) { return layer.type.find(word) != std::string::npos; };
  layer.product = mentions("Convolution") || mentions("FullyConnected") || mentions("MatMul");
  // A kernel's name ends in the type of its data input.
  const std::string kernel = lower_case(layer.exec_type);
  layer.integer = layer.product && (kernel.ends_with("_i8") || kernel.ends_with("_u8"));
  return layer;
}

}  // namespace

struct OpenVinoRunner::State {
  TemporaryFolder folder;  // outlives the model, for systems that cannot remove a mapped file
  Owned<openvino::CompiledModel> model{nullptr, api().free_model};
  Owned<openvino::Request> request{nullptr, api().free_request};
  std::vector<Input> inputs;
  std::vector<std::string> outputs;
  std::size_t compiled_inputs = 0;
  OpenVinoSettings settings;
  std::string label;
  std::stop_token stop;
  std::optional<Watchdog> watchdog;
  std::mutex mutex;

  void compile(const Graph& graph, int threads) {
    std::string path = utf8(settings.ir);
    if (path.empty()) {
      const std::optional<Graph> repeatable = with_fixed_noise(graph);
      path = utf8(openvino::write_mappable_model(repeatable ? *repeatable : graph, folder.path()));
    }
    throw_if_stopped(stop);
    const std::string thread_count = std::to_string(std::max(threads, 1));
    openvino::CompiledModel* compiled = nullptr;
    // Unpinned, since two loaded models would otherwise be tied to the same cores. The last pair may be left unread.
    check(api().compile(api().core, path.c_str(), "CPU", settings.floats == Floats::float32 ? 8 : 6, &compiled,
                        "INFERENCE_NUM_THREADS", thread_count.c_str(), "ENABLE_CPU_PINNING", "NO", "PERF_COUNT",
                        settings.timed ? "YES" : "NO", "INFERENCE_PRECISION_HINT", "f32"),
          "load " + label);
    model.reset(compiled);
    check(api().count_inputs(compiled, &compiled_inputs), "load " + label);
    if (!settings.ir.empty()) check_ends();
    openvino::Request* created = nullptr;
    check(api().create_request(compiled, &created), "load " + label);
    request.reset(created);
    std::error_code ignored;
    std::filesystem::remove_all(folder.path(), ignored);
    platform::trim_heap();
    throw_if_stopped(stop);
  }

  void check_ends() const {
    std::size_t compiled_outputs = 0;
    check(api().count_outputs(model.get(), &compiled_outputs), "load " + label);
    if (compiled_inputs == inputs.size() && compiled_outputs == outputs.size()) return;
    fail_input("{} has {} and {}, but the float model has {} and {}. Compare a model with its own quantized form",
               label, counted(compiled_inputs, "input"), counted(compiled_outputs, "output"), inputs.size(),
               outputs.size());
  }

  // Inputs and outputs go by position where possible, since OpenVINO may rename an input that passes straight to an
  // output. Another tool's IR may have them in any order, so there the name is tried first.
  void set_input(std::size_t index, const Tensor& feed) const {
    const std::string& name = inputs[index].name;
    const Owned<Buffer> buffer = view_of(feed, name);
    const bool by_position = compiled_inputs == inputs.size();
    openvino::Status status = openvino::kInvalidArgument;
    if (!by_position || !settings.ir.empty()) status = api().set_input_named(request.get(), name.c_str(), buffer.get());
    if (by_position && status != 0) status = api().set_input_at(request.get(), index, buffer.get());
    if (status != 0) check(status, text("take {} for input '{}'", shape_text(feed.shape()), name));
  }

  Tensor output(std::size_t index) const {
    Buffer* buffer = nullptr;
    if (settings.ir.empty() || api().output_named(request.get(), outputs[index].c_str(), &buffer) != 0)
      check(api().output_at(request.get(), index, &buffer), "read an output");
    return copy_of(Owned<Buffer>(buffer, api().free_buffer).get());
  }

  /// Returns the feeds, which an output may be a view of.
  std::vector<Tensor> run(const Sample& sample) const {
    std::vector<Tensor> feeds;
    for (std::size_t index = 0; index < inputs.size(); ++index)
      set_input(index, feeds.emplace_back(feed_for(inputs[index], sample)));
    infer();
    return feeds;
  }

  void infer() const {
    const Watchdog::Run watched(*watchdog);
    const std::stop_callback cancel(watched.token(), [this] { api().cancel(request.get()); });
    watched.throw_if_ended();
    const openvino::Status status = api().infer(request.get());
    watched.throw_if_ended();
    if (status != 0) check(status, "run " + label);
  }
};

OpenVinoRunner::OpenVinoRunner(const Graph& graph, const SessionSettings& session, const OpenVinoSettings& settings)
    : state_(std::make_unique<State>()) {
  for (const ValueId id : graph.inputs()) state_->inputs.push_back({graph.value(id).name(), graph.value(id).type});
  for (const ValueId id : graph.outputs()) state_->outputs.push_back(graph.value(id).name());
  state_->settings = settings;
  const std::string label = settings.ir.empty() ? graph.facts.label : utf8(settings.ir);
  state_->label = label.empty() ? "the model" : text("'{}'", label);
  state_->stop = session.stop;
  state_->watchdog.emplace(graph, session.limit, session.stop);
  state_->compile(graph, session.threads);
}

OpenVinoRunner::~OpenVinoRunner() = default;

std::vector<Tensor> OpenVinoRunner::run(const Sample& sample) const {
  const std::lock_guard lock(state_->mutex);
  const std::vector<Tensor> feeds = state_->run(sample);
  std::vector<Tensor> outputs(state_->outputs.size());
  for (std::size_t index = 0; index < outputs.size(); ++index) outputs[index] = state_->output(index);
  return outputs;
}

void OpenVinoRunner::feed(const Sample& sample) const {
  const std::lock_guard lock(state_->mutex);
  state_->run(sample);
}

std::string OpenVinoRunner::runtime() const { return "OpenVINO " + api().version; }

std::vector<LayerRun> OpenVinoRunner::layers() const {
  const std::lock_guard lock(state_->mutex);
  openvino::Profile profile;
  check(api().profile(state_->request.get(), &profile), "list the layers of " + state_->label);
  const Owned<openvino::Profile> owned(&profile, api().free_profile);
  std::vector<LayerRun> layers;
  for (const openvino::NodeProfile& node : std::span(profile.nodes, profile.count)) {
    LayerRun layer = describe(node);
    // The status cannot tell alone: a node that was not timed, or took under a microsecond, counts as not run.
    const bool fused = layer.exec_type.starts_with("undef");
    const bool idle = state_->settings.timed && !layer.product && node.status != openvino::NodeProfile::kExecuted;
    if (!fused && !idle) layers.push_back(std::move(layer));
  }
  return layers;
}

std::optional<std::size_t> OpenVinoRunner::integer_layers() const {
  return static_cast<std::size_t>(std::ranges::count_if(layers(), &LayerRun::integer));
}

std::optional<RuntimeNeed> OpenVinoBackend::need_of(const Graph&) const {
  return RuntimeNeed{"OpenVINO", openvino::kOldestRelease.text()};
}

Graph OpenVinoBackend::in_format(Graph graph, const Options& /*options*/) const {
  drop_carried_pairs(graph);
  guard_channel_constants(graph);
  return graph;
}

std::string OpenVinoBackend::absence() const { return openvino::absence(); }

std::string OpenVinoBackend::default_float_type() const {
  char* value = nullptr;
  openvino::check(api().property(api().core, "CPU", "INFERENCE_PRECISION_HINT", &value), "tell its default precision");
  const std::string type = Owned<const char>(value, api().free_text).get();
  return type == "f32" ? "float32" : type;
}

std::unique_ptr<LoadedModel> OpenVinoBackend::load(const Graph& graph, const SessionSettings& settings,
                                                   Floats floats) const {
  return std::make_unique<OpenVinoRunner>(graph, settings, OpenVinoSettings{.floats = floats});
}

std::unique_ptr<LoadedModel> OpenVinoBackend::load_file(const std::filesystem::path& path, const Graph& like,
                                                        const SessionSettings& settings, Floats floats) const {
  return std::make_unique<OpenVinoRunner>(like, settings, OpenVinoSettings{.floats = floats, .ir = path});
}

OperatorTotals OpenVinoBackend::profile(const Graph& graph, const Sample& sample,
                                        const SessionSettings& settings) const {
  constexpr int kRuns = 3;  // OpenVINO averages over them, and the first is cold
  const OpenVinoRunner runner(graph, settings, {.floats = Floats::runtime_default, .timed = true});
  for (int run = 0; run < kRuns; ++run) runner.feed(sample);
  OperatorTotals totals;
  for (const LayerRun& layer : runner.layers()) {
    OperatorTotal& total = totals[layer.integer ? layer.type + " (integer)" : layer.type];
    ++total.nodes;
    total.ms += 1000 * layer.seconds;
  }
  return totals;
}

}  // namespace octile
