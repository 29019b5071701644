#include "backends/openvino/runner.h"

#include <algorithm>
#include <mutex>

#include "backends/openvino/api.h"
#include "base/fail.h"
#include "base/files.h"
#include "base/platform/system.h"
#include "base/text.h"
#include "graph/convert.h"
#include "runtime/fixed_noise.h"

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
  std::size_t compiled_inputs = 0, outputs = 0;
  bool timed = false;
  std::string label;
  std::stop_token stop;
  std::mutex mutex;

  void compile(const Graph& graph, int threads) {
    const std::optional<Graph> repeatable = with_fixed_noise(graph);
    const std::string path = utf8(openvino::write_mappable_model(repeatable ? *repeatable : graph, folder.path()));
    throw_if_stopped(stop);
    const std::string thread_count = std::to_string(std::max(threads, 1));
    openvino::CompiledModel* compiled = nullptr;
    // Unpinned, since two loaded models would otherwise be tied to the same cores.
    check(api().compile(api().core, path.c_str(), "CPU", 8, &compiled, "INFERENCE_PRECISION_HINT", "f32",
                        "INFERENCE_NUM_THREADS", thread_count.c_str(), "ENABLE_CPU_PINNING", "NO", "PERF_COUNT",
                        timed ? "YES" : "NO"),
          "load " + label);
    model.reset(compiled);
    check(api().count_inputs(compiled, &compiled_inputs), "load " + label);
    openvino::Request* created = nullptr;
    check(api().create_request(compiled, &created), "load " + label);
    request.reset(created);
    std::error_code ignored;
    std::filesystem::remove_all(folder.path(), ignored);
    platform::trim_heap();
    throw_if_stopped(stop);
  }

  void set_input(std::size_t index, const Tensor& feed) const {
    const std::string& name = inputs[index].name;
    const Owned<Buffer> buffer = view_of(feed, name);
    // By position where possible: OpenVINO may rename an input that passes straight to an output.
    const openvino::Status status = compiled_inputs == inputs.size()
                                        ? api().set_input_at(request.get(), index, buffer.get())
                                        : api().set_input_named(request.get(), name.c_str(), buffer.get());
    if (status != 0) check(status, text("take {} for input '{}'", shape_text(feed.shape()), name));
  }

  void infer() const {
    const std::stop_callback cancel(stop, [this] { api().cancel(request.get()); });
    throw_if_stopped(stop);
    const openvino::Status status = api().infer(request.get());
    throw_if_stopped(stop);
    if (status != 0) check(status, "run " + label);
  }
};

bool openvino_available() {
  try {
    api();
    return true;
  } catch (const Error&) {
    return false;
  }
}

std::string openvino_version() { return api().version; }

OpenVinoRunner::OpenVinoRunner(const Graph& graph, const SessionSettings& settings, bool timed)
    : state_(std::make_unique<State>()) {
  for (const ValueId id : graph.inputs()) state_->inputs.push_back({graph.value(id).name(), graph.value(id).type});
  state_->outputs = graph.outputs().size();
  state_->timed = timed;
  state_->label = graph.facts.label.empty() ? "the model" : text("'{}'", graph.facts.label);
  state_->stop = settings.stop;
  state_->compile(graph, settings.threads);
}

OpenVinoRunner::~OpenVinoRunner() = default;

std::vector<Tensor> OpenVinoRunner::run(const Sample& sample) const {
  const std::lock_guard lock(state_->mutex);
  std::vector<Tensor> feeds, outputs;
  for (std::size_t index = 0; index < state_->inputs.size(); ++index) {
    state_->set_input(index, feeds.emplace_back(feed_for(state_->inputs[index], sample)));
  }
  state_->infer();
  for (std::size_t index = 0; index < state_->outputs; ++index) {
    Buffer* buffer = nullptr;
    check(api().output_at(state_->request.get(), index, &buffer), "read an output");
    const Owned<Buffer> owned(buffer, api().free_buffer);
    outputs.push_back(copy_of(buffer));
  }
  return outputs;
}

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
    const bool idle = state_->timed && !layer.product && node.status != openvino::NodeProfile::kExecuted;
    if (!fused && !idle) layers.push_back(std::move(layer));
  }
  return layers;
}

std::size_t OpenVinoRunner::integer_layers() const {
  return static_cast<std::size_t>(std::ranges::count_if(layers(), &LayerRun::integer));
}

std::vector<LayerRun> profile_openvino(const Graph& graph, const SessionSettings& settings, const Sample& sample) {
  constexpr int kRuns = 3;  // OpenVINO averages over them, and the first is cold
  const OpenVinoRunner runner(graph, settings, true);
  for (int run = 0; run < kRuns; ++run) runner.run(sample);
  return runner.layers();
}

}  // namespace octile
