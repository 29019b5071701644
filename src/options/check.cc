#include "options/check.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <initializer_list>

#include "base/fail.h"
#include "options/fields.h"
#include "rewrite/rewrite.h"
#include "targets/target.h"

namespace octile {
namespace {

constexpr int kLongestImageSide = 32768;
constexpr int kMostThreads = 4096;

/// Refuses the first of the named options that is set.
void refuse(const Options& options, std::initializer_list<std::string_view> names, std::string_view why) {
  for (const std::string_view name : names) {
    const OptionField& field = option_field(name);
    if (field.is_set(options)) fail_input("{} {}", field.info.flag, why);
  }
}

template <typename T, typename Test>
void require(std::string_view flag, const std::optional<T>& value, std::string_view bounds, Test holds) {
  if (value && !(std::isfinite(static_cast<double>(*value)) && holds(*value))) {
    fail_input("{} must be {}, not {}", flag, bounds, *value);
  }
}

template <typename Test>
bool any_override(const Options& options, Test holds) {
  return std::ranges::any_of(options.overrides, holds);
}

bool has_fixed_ranges(std::optional<Precision> precision) {
  return precision == Precision::int8 || precision == Precision::int16;
}

void check_command(const Options& options, Command command) {
  for (const OptionField& field : option_fields()) {
    if (!field.info.applies_to(command) && field.is_set(options)) {
      fail_input("{} has no effect on '{}'; leave it out", field.info.flag, name_of(command));
    }
  }
}

void check_bounds(const Options& options) {
  const auto positive = [](auto value) { return value > 0; };
  require("--percentile", options.percentile, "over 50 and at most 100, such as 99.99",
          [](double percent) { return percent > 50 && percent <= 100; });
  require("--block-size", options.block_size, "16, 32, 64, 128 or 256",
          [](int size) { return size >= 16 && size <= 256 && std::has_single_bit(static_cast<unsigned>(size)); });
  require("--max-bits", options.max_bits, "over 4 (the scales take room too) and at most 16",
          [](double bits) { return bits > 4 && bits <= 16; });
  require("--samples", options.samples, "at least 1", positive);
  require("--sample-length", options.sample_length, "at least 1", positive);
  require("--sample-rate", options.sample_rate, "from 1000 to 384000 Hz",
          [](int rate) { return rate >= 1000 && rate <= 384'000; });
  if (options.text_columns.size() > 2) fail_input("--text-columns takes one name, or two for pairs of texts");
  require("--min-sqnr", options.min_sqnr, "a finite number of decibels", [](double) { return true; });
  require("--min-speedup", options.min_speedup, "over 0", positive);
  require("--max-drop", options.max_drop, "0 or more", [](double drop) { return drop >= 0; });
  require("--max-lifted", options.max_lifted, "from 0% to 100%, such as 20% or 0.2",
          [](double share) { return share >= 0 && share <= 1; });
  require("--max-memory", options.max_memory, "over 0", positive);
  require("--threads", options.threads, text("from 1 to {}", kMostThreads),
          [](int count) { return count >= 1 && count <= kMostThreads; });
  require("--tune-seconds", options.tune_seconds, "over 0 and at most 86400",
          [](double seconds) { return seconds > 0 && seconds <= 86400; });
  require("--compile-timeout", options.compile_timeout, "over 0 seconds", positive);
  require("--sample-timeout", options.sample_timeout, "over 0 seconds", positive);
  if (options.target.empty()) fail_input("--target is empty; name a target such as onnxruntime");
  if (options.shard && options.shard->index >= options.shard->count) {
    fail_input("--shard {}/{} does not exist: I counts from 0 and must be less than N", options.shard->index,
               options.shard->count);
  }
  for (const std::string& input : options.input) {
    const std::size_t equals = input.rfind('=');
    if (equals == std::string::npos || equals == 0 || equals + 1 == input.size()) {
      fail_input("--input must be NAME=VALUE, such as w=1.0, not '{}'", input);
    }
  }
}

void check_channels(std::string_view flag, const std::vector<float>& values) {
  if (values.size() == 2 || values.size() > 3) {
    fail_input("{} takes one number, or three separated by commas, not {}", flag, values.size());
  }
  for (const float value : values) require(flag, std::optional(value), "finite", [](float) { return true; });
}

void check_images(const Options& options) {
  const auto check_side = [](std::string_view flag, std::optional<int> side) {
    require(flag, side, text("from 1 to {} pixels", kLongestImageSide),
            [](int pixels) { return pixels >= 1 && pixels <= kLongestImageSide; });
  };
  const auto check_size = [&](std::string_view flag, const std::optional<ImageSize>& size) {
    if (!size) return;
    check_side(flag, size->height);
    check_side(flag, size->width);
  };
  check_side("--resize", options.resize);
  check_size("--image-size", options.image_size);
  check_size("--input-size", options.input_size);
  require("--pad-value", options.pad_value, "from 0 to 255", [](float pixel) { return pixel >= 0 && pixel <= 255; });
  require("--scale", options.scale, "finite and other than 0", [](float scale) { return scale != 0; });
  check_channels("--mean", options.mean);
  check_channels("--std", options.std);
  for (const float value : options.std) require("--std", std::optional(value), "over 0", [](float x) { return x > 0; });

  if (options.letterbox) {
    refuse(options, {"resize"}, "crops the image and --letterbox pads it; choose one");
  } else if (options.preprocess.empty()) {  // a preset may letterbox
    refuse(options, {"pad_value"}, "has no effect without --letterbox; add that, or leave it out");
  }
  if (!options.bake_preprocessing) {
    refuse(options, {"input_size"},
           "has no effect without --bake-preprocessing; --image-size gives the size that the model takes");
  }
}

void check_between(std::string_view flag, const std::vector<Between>& rules) {
  for (const Between& rule : rules) {
    const bool has_ends = !rule.firsts.empty() || !rule.lasts.empty();
    if (!rule.joined.empty() && has_ends) fail_input("{} takes FIRST:LAST or sets of ends, not both", flag);
    if (rule.joined.empty() && (rule.firsts.empty() || rule.lasts.empty())) {
      fail_input("{} needs at least one first node and one last node", flag);
    }
  }
}

void check_override(const Override& rule, bool mode_fixes_ranges) {
  if (rule.nodes.empty()) fail_input("an --override names no nodes; start it with a name or with glob:PATTERN");
  const auto fail = [&](std::string_view why) { fail_input("--override for '{}' {}", rule.nodes, why); };
  if (!rule.precision && !rule.granularity && !rule.method && !rule.range) {
    fail("changes nothing; give a precision, granularity, method or range");
  }
  if (rule.range &&
      !(std::isfinite(rule.range->low) && std::isfinite(rule.range->high) && rule.range->low < rule.range->high)) {
    fail("needs a finite range whose low end is below its high end");
  }
  if (rule.precision == Precision::floating && rule.granularity) {
    fail("leaves the nodes float, so its granularity has no effect");
  }
  if ((rule.range || rule.method) && !(rule.precision ? has_fixed_ranges(rule.precision) : mode_fixes_ranges)) {
    fail("sets a method or range for activations that get no fixed range; use precision=int8 or int16");
  }
}

void check_mode(const Options& options) {
  const bool weights_only = options.mode == Mode::weights4 || options.mode == Mode::weights8;
  const bool fixes_ranges =
      options.mode == Mode::automatic || options.mode == Mode::fixed ||
      any_override(options, [](const Override& rule) { return has_fixed_ranges(rule.precision); });
  for (const Override& rule : options.overrides) check_override(rule, fixes_ranges);

  const std::string_view mode = name_of(options.mode);
  if (!fixes_ranges) {
    refuse(options,
           {"method", "percentile", "activations", "format", "symmetric_activations", "integer_io", "stats", "ranges"},
           text("has no effect with --mode {}, which fixes no activation's range; leave it out or use --mode static",
                mode));
  }
  if (weights_only && options.effort == Effort::quick) {
    refuse(options, {"provider", "resume", "checkpoint"},
           text("has no effect with --mode {} --effort quick, which calibrates nothing", mode));
  }
  if (weights_only && !fixes_ranges) {
    refuse(options, {"full_range_weights"}, text("has no effect with --mode {}, where nothing saturates", mode));
  }
  // Outside those modes, weights8 has one symmetric scale for each channel.
  const auto makes_blocks = [](const Override& rule) { return rule.precision == Precision::weights4; };
  if (!weights_only && !any_override(options, makes_blocks)) {
    refuse(options, {"block_size", "symmetric_weights", "float32_scales"},
           text("has no effect with --mode {}; use --mode weights4 or weights8", mode));
  }
  if (options.mode != Mode::weights4 && options.weights != Weights::int4) {
    refuse(options, {"max_bits"}, text("has no effect with --mode {}; use --mode weights4 or --weights int4", mode));
  }
  if (std::ranges::count(options.without, Refinement::repair) > 0) {
    refuse(options, {"max_bits"}, "is the budget of repair, which --without repair turns off; keep one");
  }
  if (options.mode == Mode::weights4 || (weights_only && options.block_size)) {
    refuse(options, {"per_tensor_weights"}, "conflicts with weights in blocks; leave it out");
  }
}

void check_widths(const Options& options) {
  const std::string_view mode = name_of(options.mode), weights = name_of(options.weights);
  if (options.weights == Weights::int4) {
    if (options.mode > Mode::fixed)
      fail_input("--weights int4 is for integer activations with fixed ranges, not for --mode {}; keep one", mode);
    refuse(options, {"format"}, "must be qdq with --weights int4");
    if (options.quantize_all || options.effort == Effort::quick)
      refuse(options, {"max_bits"}, "is the budget of repair, which --quantize-all and --effort quick turn off");
  } else if (options.weights != Weights::automatic) {
    if (options.mode != Mode::weights4)
      fail_input("--weights {} stores weights only, as --mode weights4 does. Leave out --mode {}", weights, mode);
    refuse(options, {"block_size", "symmetric_weights", "float32_scales"},
           text("is fixed by --weights {}; leave it out", weights));
  }
  if (options.mode > Mode::dynamic)
    refuse(options, {"max_lifted"}, text("has no effect with --mode {}, where all layers compute in float", mode));
  if (options.activations == Activations::int16)
    refuse(options, {"max_lifted"}, "conflicts with --activations int16, which lifts every layer; keep one");
}

void check_types(const Options& options) {
  if (options.method != Method::percentile &&
      !any_override(options, [](const Override& rule) { return rule.method == Method::percentile; })) {
    refuse(options, {"percentile"}, "has no effect without --method percentile; add that, or leave it out");
  }
  if (options.format == Format::qoperator) {
    refuse(options, {"activations"}, "must be int8 with --format qoperator; use --format qdq for other types");
  }
  if (options.activations == Activations::fp8) {
    refuse(options, {"integer_io", "full_range_weights"}, "is for integers and conflicts with --activations fp8");
  }
}

void check_quality(const Options& options) {
  if (options.no_verify) {
    refuse(options, {"min_sqnr", "min_speedup", "chip", "compiler_python"},
           "needs the check that --no-verify turns off; keep one");
  }
  if (options.no_verify && options.effort == Effort::quick) {
    refuse(options, {"task"}, "has no effect with --no-verify and --effort quick, where nothing is judged");
  }
  if (!options.max_drop) {
    refuse(options, {"metric"}, "needs max_drop, which says how far the metric may fall");
    refuse(options, {"labels"}, "has no effect without --max-drop. 'octile evaluate' scores a result against labels");
  }
  if (options.metric) refuse(options, {"labels"}, "has no effect with a metric of your own; keep one");
  if (options.quantize_all || options.effort == Effort::quick ||
      std::ranges::count(options.without, Refinement::repair) > 0) {
    refuse(options, {"metric", "max_drop"},
           "steers repair, which --quantize-all, --effort quick and --without repair turn off");
  }
  for (const Refinement refinement : options.without) {
    if (options.effort == Effort::quick && refinement != Refinement::bias_correction) {
      fail_input("--without {} has no effect with --effort quick, which already skips it", name_of(refinement));
    }
  }
}

void check_speed(const Options& options) {
  if (options.mode > Mode::fixed) {
    refuse(options, {"rewrites", "tune"},
           text("has no effect with --mode {}, which keeps the graph's form and its layers; leave it out",
                name_of(options.mode)));
  }
  if (options.rewrites != std::vector<std::string>{"none"}) {
    check_rewrite_names(options.rewrites, "--rewrites");
    if (!options.ranges.empty())
      refuse(options, {"rewrites"}, "would change the tensors that the table of --ranges names; keep one");
  }
  if (!options.tune) refuse(options, {"tune_seconds"}, "has no effect without --tune; add that, or leave it out");
  if (options.bake_preprocessing)
    refuse(options, {"input_shape"},
           "conflicts with --bake-preprocessing, which sets the input's shape. Use --image-size");
}

void check_resuming(const Options& options) {
  if (!options.stats.empty()) {
    refuse(options, {"resume", "checkpoint", "provider"}, "has no effect with --stats, which replaces calibration");
  }
  if (options.checkpoint.empty()) refuse(options, {"resume"}, "needs --checkpoint, the file to go on from");
}

}  // namespace

Options with_mode_settled(Options options) {
  if (options.mode != Mode::automatic) return options;
  options.mode = options.weights > Weights::int4 ? Mode::weights4 : load_target(options.target).usual_mode;
  return options;
}

void check_options(const Options& given, Command command) {
  check_command(given, command);
  check_bounds(given);
  const Options options = with_mode_settled(given);
  check_images(options);
  check_between("--exclude-between", options.exclude_between);
  check_between("--include-between", options.include_between);
  check_widths(options);
  check_mode(options);
  check_types(options);
  if (command != Command::evaluate) check_quality(options);
  check_speed(options);
  check_resuming(options);
}

void check_options_for_data(const Options& options, bool has_data) {
  if (has_data) return;
  refuse(options,
         {"samples", "input", "shard", "ignore_exif", "provider", "resume", "checkpoint", "labels", "tune", "tokenizer",
          "text_columns", "sample_length", "sample_rate"},
         "has no effect without --data; give some, or leave it out");
  // Statistics remember their preprocessing, and are held against what is given here.
  if (options.bake_preprocessing || !options.stats.empty()) return;
  refuse(
      options,
      {"preprocess", "image_size", "resize", "resize_filter", "letterbox", "pad_value", "bgr", "scale", "mean", "std"},
      "has no effect without --data or --bake-preprocessing; give one, or leave it out");
}

}  // namespace octile
