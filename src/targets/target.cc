#include "targets/target.h"

#include <algorithm>

#include "base/fail.h"

namespace octile {
namespace {

void require(bool possible, const Target& target, std::string_view option, std::string_view why) {
  if (!possible) fail_input("{} does not apply to the target '{}': {}. Leave it out", option, target.name, why);
}

void apply_formats(const Options& options, Target& target) {
  if (options.activations == Activations::fp8) {
    require(target.activations.fp8, target, "--activations fp8", "it has no FP8 kernels");
    target.activations.type = target.weights.type = DataType::float8e4m3fn;
    target.operators = target.fp8_operators;
    target.attention = target.fp8_attention;
  }
  if (options.weights != Weights::automatic) {
    const bool integers = options.weights == Weights::int4;
    require(integers ? target.weights.int4 && options.activations != Activations::fp8 : target.weights.fp4, target,
            text("--weights {}", name_of(options.weights)),
            integers ? "its integer kernels take no 4-bit weights, as those of qnn and npu do"
                     : "it has no FP4 kernels, as openvino and tensorrt have");
  }
  if (options.activations == Activations::int16) {
    require(target.activations.wide_type != DataType::undefined, target, "--activations int16",
            "it has no 16-bit kernels");
  }
  const auto is_wide = [](const Override& rule) { return rule.precision == Precision::int16; };
  const bool asks_wide = options.activations == Activations::int16 || std::ranges::any_of(options.overrides, is_wide);
  if (!asks_wide && target.activations.lifted_type != DataType::undefined)
    target.activations.wide_type = target.activations.lifted_type;
  if (options.full_range_weights) {
    require(target.weights.limit < 127, target, "--full-range-weights", "its weights use all 8 bits already");
    target.weights.limit = target.weights.depthwise_limit = 127;
  }
  if (options.per_tensor_weights) {
    require(target.weights.granularity != Granularity::tensor, target, "--per-tensor-weights",
            "its weights are so already");
    target.weights.granularity = Granularity::tensor;
  }
  if (options.symmetric_activations) {
    require(!target.activations.symmetric, target, "--symmetric-activations", "its activations are so already");
    target.activations.symmetric = true;
  }
  if (options.power_of_two) {
    require(!target.power_of_two, target, "--power-of-two", "its scales are so already");
    target.power_of_two = true;
  }
}

void check_mode(const Options& options, const Target& target) {
  if (options.mode == Mode::dynamic) {
    require(std::ranges::any_of(target.operators, [](const auto& entry) { return entry.second.dynamic; }), target,
            "--mode dynamic", "it needs fixed ranges, or --mode weights8");
  }
  if (options.mode == Mode::weights4 || options.mode == Mode::weights8) {
    require(target.weights.blocks, target, text("--mode {}", name_of(options.mode)), "it has no weight-only kernels");
  }
  if (options.format == Format::qoperator) {
    require(target.runtime.qoperator, target, "--format qoperator", "only ONNX Runtime takes that");
  }
  if (options.float_type == FloatType::float16)
    require(!target.fully_integer && !target.runtime.compiles, target, "--float-type float16",
            "it computes in integers");
  if (options.integer_io)
    require(target.fully_integer, target, "--integer-io", "its graphs are not fully integer, as npu's are");
}

void check_runtime(const Options& options, const Target& target) {
  const RuntimeFacts& runtime = target.runtime;
  require(runtime.compiles || options.nncase_python.empty(), target, "--nncase-python", "it does not use nncase");
  const bool checks = !runtime.compiler_script.empty();
  require(checks || options.compiler_python.empty(), target, "--compiler-python",
          runtime.compiles ? "nncase is named by --nncase-python" : "no vendor's compiler checks it");
  require(runtime.has_chips || options.chip.empty(), target, "--chip", "it has no chips to choose from");
  require(runtime.compiles || (checks && !options.no_verify) || !options.compile_timeout, target, "--compile-timeout",
          "nothing is compiled");
  require(!runtime.compiles || !options.max_lifted, target, "--max-lifted",
          runtime.title + " chooses which layers are integer");
  require(runtime.runs_here || !options.min_speedup, target, "--min-speedup", "its speed cannot be measured here");
  require(runtime.runs_here || !options.tune, target, "--tune", "its speed cannot be measured here");
  if (!runtime.compiles) return;
  require(options.rewrites.empty(), target, "--rewrites", runtime.title + " rewrites the graph itself");
  const bool reformats = options.per_tensor_weights || options.symmetric_activations || options.power_of_two;
  require(!reformats, target, "Choosing the format of scales", runtime.title + " chooses it");
  const bool scoped = !(options.exclude.empty() && options.exclude_glob.empty() && options.exclude_regex.empty() &&
                        options.exclude_type.empty() && options.exclude_between.empty() && options.include.empty() &&
                        options.include_glob.empty() && options.include_regex.empty() && options.include_type.empty() &&
                        options.include_between.empty());
  require(!scoped, target, "Excluding or including nodes", runtime.title + " chooses which layers are integer");
}

void apply_release(const Options& options, Target& target) {
  if (options.runtime_version.empty()) return;
  const std::optional<Release> oldest = Release::from(target.runtime.oldest_release);
  require(oldest.has_value(), target, "--runtime-version", "its results are the same for every version");
  const std::optional<Release> release = Release::from(options.runtime_version);
  if (!release || release < oldest || release->first != oldest.value_or(Release()).first) {
    fail_input("--runtime-version must be a version of {} from {} on, not '{}'", target.runtime.title,
               target.runtime.oldest_release, options.runtime_version);
  }
  keep_to_release(target, *release);
}

}  // namespace

void keep_to_release(Target& target, Release release) {
  if (release < Release::from(target.runtime.wide_blocks_since)) target.weights.wide_blocks = false;
}

bool Target::runs_as_sum(const Node& node) const {
  return node.joins_integers && node.is("HardSigmoid") && !operators.contains(node.op) && absorbs_clips &&
         activations.type == DataType::uint8 && !activations.symmetric && !power_of_two;
}

const OperatorRule* Target::rule_for(const Node& node) const {
  const auto found = operators.find(runs_as_sum(node) ? std::string_view("Add") : node.op);
  return node.domain.empty() && found != operators.end() ? &found->second : nullptr;
}

Target target_for(const Options& options) {
  Target target = load_target(options.target);
  check_runtime(options, target);
  check_mode(options, target);
  apply_formats(options, target);
  apply_release(options, target);
  return target;
}

}  // namespace octile
