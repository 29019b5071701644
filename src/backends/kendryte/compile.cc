#include "backends/kendryte/compile.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "backends/kendryte/steps.h"
#include "base/fail.h"
#include "base/platform/system.h"
#include "base/text.h"
#include "graph/convert.h"
#include "graph/layers.h"
#include "graph/order.h"
#include "io/onnx.h"

namespace octile {
namespace {

using namespace kendryte;

constexpr std::uint64_t kK210Memory = std::uint64_t{6} << 20;
constexpr float kLargestInput = 1e30F;  // nncase 1.x never returns once a range overflows

const Tensor& tensor_for(const Sample& sample, const std::string& input) {
  const auto found = sample.find(input);
  if (found == sample.end()) fail_input("a sample has nothing for input '{}'", input);
  return found->second;
}

/// The sample as the kmodel takes it.
Tensors feed_for(const KmodelInterface& interface, const Sample& sample) {
  Tensors feed;
  for (std::size_t index = 0; index < interface.inputs.size(); ++index) {
    const std::string& name = interface.input_names[index];
    const TensorForm& form = interface.inputs[index];
    const Tensor tensor = converted(tensor_for(sample, name), form.type);
    if (tensor.shape() != form.shape) {
      fail_input(
          "a kmodel has one size, but input '{}' is {} in one sample and {} in another. Give samples of one "
          "size, or --image-size",
          name, shape_text(form.shape), shape_text(tensor.shape()));
    }
    const auto is_sane = [](float value) { return std::abs(value) < kLargestInput; };
    if (form.type == DataType::float32 && !std::ranges::all_of(tensor.values<float>(), is_sane)) {
      fail_input("a sample for input '{}' holds NaN or a number beyond {}. Check how the samples were made", name,
                 kLargestInput);
    }
    feed.push_back(interface.preprocess ? to_pixels(*interface.preprocess, tensor, interface.image_layout) : tensor);
  }
  return feed;
}

std::vector<Tensors> feeds_for(const KmodelInterface& interface, std::span<const Sample> samples) {
  std::vector<Tensors> feeds;
  feeds.reserve(samples.size());
  for (const Sample& sample : samples) feeds.push_back(feed_for(interface, sample));
  return feeds;
}

/// All but the outputs, whose shapes are not yet known.
KmodelInterface inputs_of(const KendryteJob& job, Monitor& monitor) {
  KmodelInterface interface;
  for (const ValueId id : job.model.inputs()) {
    const Value& input = job.model.value(id);
    const Shape& shape = tensor_for(job.samples.front(), input.name()).shape();
    interface.input_names.push_back(input.name());
    interface.inputs.push_back({input.type, shape});
    if (!input.fixed_shape()) {
      monitor.note(text("A kmodel has one size: input '{}' is fixed at {}.", input.name(), shape_text(shape)));
    }
  }
  if (std::optional<Baking> baking = baking_for(job.model, job.options, job.extras)) {
    if (baking->preprocess.size == ImageSize{}) {
      baking->preprocess.size = image_size_of(interface.inputs[0].shape, baking->image_layout);
    }
    baking->preprocess.half_pixel = resizes_by_centres(job.chip);
    interface.preprocess = baking->preprocess;
    interface.image_layout = baking->image_layout;
  }
  return interface;
}

void carry_ranges_as_clips(Graph& graph, const KendryteJob& job, const SessionSettings& settings, Monitor& monitor) {
  const std::map<ValueId, Range> bounds = clip_to_ranges(graph, job.ranges);
  if (bounds.empty()) return;
  const std::vector<std::string> narrower = short_of_bounds(graph, bounds, job.samples, settings);
  if (narrower.empty()) return;
  monitor.note(
      text("For {} of {}, such as '{}', the {} that nncase saw stay inside the calibrated range, so it uses "
           "their extremes.",
           narrower.size(), counted(bounds.size(), "convolution output"), narrower.front(),
           counted(job.samples.size(), "sample")));
}

/// nncase 1.x calls an operation after its node, with "(Conv)" or the like and perhaps more appended.
std::vector<std::string> layers_on_kpu(const Graph& graph, const NncaseBuild& build) {
  std::set<std::string> nodes;
  for (const std::string& operation : build.kpu_operations) {
    for (std::size_t end = operation.size(); end > 0; --end) {
      if (end < operation.size() && std::string_view("(./").find(operation[end]) == std::string_view::npos) continue;
      if (graph.find_node(operation.substr(0, end)) == kNone) continue;
      nodes.insert(operation.substr(0, end));
      break;
    }
  }
  const std::set<std::string> weights(build.quantized_weights.begin(), build.quantized_weights.end());
  std::vector<std::string> layers;
  for (const NodeId id : ordered_nodes(graph)) {
    const Node& node = graph.node(id);
    if (!counts_as_layer(graph, node)) continue;
    if (nodes.contains(node.name()) || weights.contains(graph.value(node.input(1)).name()))
      layers.push_back(node.name());
  }
  return layers;
}

void report_k210(const Graph& graph, const NncaseBuild& build, const std::vector<std::string>& on_kpu,
                 Monitor& monitor) {
  const std::set<std::string> placed(on_kpu.begin(), on_kpu.end());
  std::vector<NodeId> on_cpu = ordered_nodes(graph);
  std::erase_if(on_cpu,
                [&](NodeId id) { return !graph.node(id).is("Conv") || placed.contains(graph.node(id).name()); });
  if (!on_cpu.empty()) {
    const Node& first = graph.node(on_cpu.front());
    const std::string reason = why_not_on_kpu(graph, first);
    monitor.warn(text("{} will run slowly, in float on the k210's CPU. The first is '{}'{}",
                      counted(on_cpu.size(), "convolution"), first.name(), reason.empty() ? "" : ": " + reason));
  }
  if (build.memory > kK210Memory) {
    monitor.warn(
        text("the kmodel and its buffers need {} of main memory, and the k210 has {}. Use a smaller model or "
             "input",
             size_text(build.memory), size_text(kK210Memory)));
  } else if (build.memory > 0) {
    monitor.note(text("The kmodel and its buffers need {} of the k210's {} of main memory.", size_text(build.memory),
                      size_text(kK210Memory)));
  }
}

void report_k230(const NncaseBuild& build, Monitor& monitor) {
  if (!build.scheme_failure.empty()) {
    monitor.warn(
        text("nncase could not compile with octile's ranges, so it used the samples' extremes. That happens "
             "when it adds a step of its own. It said: {}",
             build.scheme_failure));
  } else if (build.ranges_given > 0) {
    monitor.note(text("nncase took {} from octile, and measured {} for constants and tensors of its own.",
                      counted(build.ranges_given, "range"), build.ranges_measured));
  }
}

}  // namespace

Kmodel::Kmodel(Nncase nncase, std::string bytes, KmodelInterface interface, std::vector<std::string> kpu_layers)
    : nncase_(std::move(nncase)),
      bytes_(std::move(bytes)),
      interface_(std::move(interface)),
      kpu_layers_(std::move(kpu_layers)) {}

std::vector<std::vector<Tensor>> Kmodel::run_all(std::span<const Sample> samples) const {
  return simulate_with_nncase(nncase_, bytes_, feeds_for(interface_, samples), interface_.outputs);
}

Sample Kmodel::as_seen(const Sample& sample) const {
  if (!interface_.preprocess) return sample;
  const Layout layout = interface_.image_layout;
  const ImageSize size = image_size_of(interface_.inputs[0].shape, layout);
  return {{interface_.input_names[0],
           apply_nncase_preprocess(*interface_.preprocess, feed_for(interface_, sample)[0], size, layout)}};
}

std::unique_ptr<Kmodel> compile_kendryte(const KendryteJob& job, Monitor& monitor) {
  Nncase nncase = find_nncase(job.chip, job.options, monitor.stop_token());
  if (job.samples.empty()) fail_input("nncase needs samples to compile for the {}. Give --data", job.chip);
  NncaseSwitches switches = job.extras.switches;
  if (job.options.activations == Activations::int16) switches.quant_type = "int16";
  check_switches(job.chip, switches);
  check_graph(job.chip, job.model);

  KmodelInterface interface = inputs_of(job, monitor);
  const std::vector<Tensors> feeds = feeds_for(interface, job.samples);
  const SessionSettings settings{.threads = job.options.threads.value_or(platform::usable_cores()),
                                 .op_libraries = job.options.op_library,
                                 .stop = monitor.stop_token()};
  Graph graph = fix_shapes(job.model, job.samples.front(), settings);
  for (const ValueId id : graph.outputs()) interface.outputs.push_back({graph.value(id).type, shape_of(graph, id)});
  lower(job.chip, graph);

  const bool k210 = job.chip == "k210";
  if (k210) {
    check_kpu_memory(graph);
    carry_ranges_as_clips(graph, job, settings, monitor);
  }
  std::optional<NncasePreprocess> preprocess = interface.preprocess;
  if (preprocess) preprocess = share_baking(job.chip, {*preprocess, interface.image_layout}, graph);
  NncaseBuild build = compile_with_nncase(nncase, {.model = serialise(graph),
                                                   .feeds = feeds,
                                                   .preprocess = preprocess,
                                                   .switches = switches,
                                                   .ranges = k210 ? std::map<std::string, Range>() : job.ranges,
                                                   .memory_hint = k210 ? largest_feature_maps(graph) : ""});

  std::vector<std::string> on_kpu = layers_on_kpu(graph, build);
  if (k210) report_k210(graph, build, on_kpu, monitor);
  if (!k210) report_k230(build, monitor);
  return std::make_unique<Kmodel>(std::move(nncase), std::move(build.kmodel), std::move(interface), std::move(on_kpu));
}

}  // namespace octile
