// Each option's flag, help and parsing.

#include "options/fields.h"

#include <algorithm>

#include "base/fail.h"
#include "base/text.h"
#include "options/values.h"

namespace octile {
namespace {

using Path = std::filesystem::path;

constexpr unsigned bit(Command command) { return 1U << static_cast<unsigned>(command); }

constexpr unsigned kQuantize = bit(Command::quantize);
constexpr unsigned kChoosesRanges = kQuantize | bit(Command::table);
constexpr unsigned kCalibrates = kChoosesRanges | bit(Command::calibrate);
constexpr unsigned kReadsData = kCalibrates | bit(Command::compare) | bit(Command::evaluate);
constexpr unsigned kReadsText = kReadsData | bit(Command::kv_scales);
constexpr unsigned kJudges = kQuantize | bit(Command::compare) | bit(Command::evaluate);

/// The type of one value of a field.
template <typename T>
struct Element {
  using Type = T;
};
template <typename T>
struct Element<std::optional<T>> : Element<T> {};
template <typename T>
struct Element<std::vector<T>> : Element<T> {};

template <typename T>
bool differs(const T& field, const T& initial) {
  if constexpr (std::is_scalar_v<T> || std::is_same_v<T, std::string>) {
    return field != initial;
  } else if constexpr (requires { field.empty(); }) {
    return !field.empty();
  } else {
    return static_cast<bool>(field);
  }
}

template <typename T>
void rebase(T& /*not_a_path*/, const Path& /*folder*/) {}
void rebase(Path& path, const Path& folder) { path = folder / path; }
void rebase(std::vector<Path>& paths, const Path& folder) {
  for (Path& path : paths) rebase(path, folder);
}

template <auto Member, auto Read>
void set_field(Options& options, const OptionValue& value, const Path& folder) {
  auto& field = options.*Member;
  if constexpr (std::is_null_pointer_v<decltype(Read)>) {
    read_value(value, field);
    rebase(field, folder);
  } else if constexpr (std::is_invocable_v<decltype(Read), OptionValue>) {
    field = Read(value);
  } else {
    field = Read(value, folder);
  }
}

/// A bare word is a built-in name or a program on the search path, and stays as it is.
Path name_or_path(const OptionValue& value, const Path& folder) {
  Path path;
  read_value(value, path);
  return path.has_parent_path() || path.extension() == ".json" ? folder / path : path;
}

std::string target_name(const OptionValue& value, const Path& folder) {
  const std::u8string name = name_or_path(value, folder).u8string();
  return {name.begin(), name.end()};
}

/// A name on the Hub has a slash too, so only what exists is taken for a path.
std::string tokenizer_name(const OptionValue& value, const Path& folder) {
  Path path;
  read_value(value, path);
  std::error_code absent;
  return utf8(std::filesystem::exists(folder / path, absent) ? folder / path : path);
}

decltype(Options::metric) refuse_metric(const OptionValue& /*value*/) {
  fail_input("expected a function, which only Python and C++ can give");
}

struct Words {
  std::string_view syntax;
  std::string_view initial;
  std::string_view help;
  std::string_view flag;  ///< unless it follows from the name
  bool once = false;      ///< a list that is given as one word
};

class Table {
 public:
  void group(std::string_view name, unsigned commands) {
    group_ = name;
    commands_ = commands;
  }

  template <auto Member, auto Read = nullptr>
  void add(std::string_view name, const Words& words, unsigned commands = 0) {
    using Field = std::remove_cvref_t<decltype(Options().*Member)>;
    using Value = typename Element<Field>::Type;
    OptionKind kind = std::is_same_v<Field, bool> ? OptionKind::flag : OptionKind::value;
    if (std::is_same_v<Field, std::vector<Value>> && !words.once) kind = OptionKind::list;
    if (std::is_same_v<Field, decltype(Options::metric)>) kind = OptionKind::function;
    OptionField& field = append(name, words, kind, commands);
    if constexpr (std::is_enum_v<Value>) field.info.choices.assign(kNamesOf<Value>.begin(), kNamesOf<Value>.end());
    field.set = set_field<Member, Read>;
    field.reset = [](Options& options) { options.*Member = defaults().*Member; };
    field.is_set = [](const Options& options) { return differs(options.*Member, defaults().*Member); };
  }

  std::vector<OptionField> take() { return std::move(fields_); }

 private:
  static const Options& defaults() {
    static const Options options;
    return options;
  }

  OptionField& append(std::string_view name, const Words& words, OptionKind kind, unsigned commands) {
    std::string flag = words.flag.empty() ? "--" + std::string(name) : std::string(words.flag);
    std::ranges::replace(flag, '_', '-');
    return fields_.emplace_back(OptionField{.info = {.name = name,
                                                     .flag = std::move(flag),
                                                     .group = group_,
                                                     .kind = kind,
                                                     .syntax = words.syntax,
                                                     .default_value = words.initial,
                                                     .help = words.help,
                                                     .commands = commands != 0 ? commands : commands_}});
  }

  std::vector<OptionField> fields_;
  std::string_view group_;
  unsigned commands_ = 0;
};

using O = Options;

void add_goals(Table& t) {
  t.group("What to make", kQuantize);
  t.add<&O::target, target_name>("target",
                                 {"NAME", "onnxruntime",
                                  "Where the model will run: onnxruntime, openvino, web, tensorrt, qnn, rknn, npu, "
                                  "k210, k230, or the path of a target file."},
                                 kQuantize | bit(Command::inspect));
  t.add<&O::mode>("mode", {"MODE", "auto",
                           "static fixes the activations' ranges from data, dynamic finds them at run time, and auto "
                           "chooses for each layer; weights8 and weights4 shrink only the weights."});
  t.add<&O::effort>("effort", {"LEVEL", "standard",
                               "quick is one pass and a short check; standard also refines and repairs; thorough "
                               "spends minutes on a longer search."});
  t.add<&O::method>("method", {"METHOD", "auto", "How each activation's range is chosen from its statistics."},
                    kChoosesRanges);
  t.add<&O::percentile>("percentile",
                        {"P", "99.999", "The share of values, in percent, that --method percentile keeps."},
                        kChoosesRanges);
  t.add<&O::activations>("activations", {"TYPE", "int8", "The type of quantized activations."});
  t.add<&O::weights>(
      "weights",
      {"TYPE", "auto",
       "int4 gives integer layers 4-bit weights. nvfp4 and mxfp4 are formats of --mode weights4, and imply it."});
  t.add<&O::format>("format",
                    {"FORMAT", "qdq", "Write QuantizeLinear and DequantizeLinear pairs, or integer operators."});
  t.add<&O::quantize_all>(
      "quantize_all",
      {.help = "Make every layer integer that the target can run so, even where that is slower or less accurate."});
  t.add<&O::full_range_weights>(
      "full_range_weights", {.help = "Use all 8 bits of each weight: right on VNNI and Arm, saturates on older x86."});
  t.add<&O::per_tensor_weights>("per_tensor_weights", {.help = "One scale for each weight tensor, not each channel."});
  t.add<&O::symmetric_activations>("symmetric_activations", {.help = "Centre every activation's range on zero."});
  t.add<&O::power_of_two>("power_of_two", {.help = "Make every scale a power of two."});
  t.add<&O::integer_io>("integer_io", {.help = "Make the model take and return integers."});
  t.add<&O::float_type>("float_type", {"TYPE", "auto", "The type of what stays float. auto keeps the model's own."});
  t.add<&O::runtime_version>(
      "runtime_version", {"VERSION", "", "Keep the result to what this version of the runtime loads, such as 1.17."});

  t.group("Speed", kQuantize);
  t.add<&O::input_shape>("input_shape",
                         {"NAME=SHAPE", "", "Fix an input's open dimensions, as in images=1x3x320x320."});
  t.add<&O::rewrites, comma_list<std::string>>(
      "rewrites", {"NAME", "the target's", "Make only these rewrites for speed, or 'none'."});
  t.add<&O::tune>("tune", {.help = "Fit the result to this machine, by timing candidates on the target's runtime."});
  t.add<&O::tune_seconds>("tune_seconds", {"SECONDS", "60", "How long --tune may search."});

  t.group("Weight-only modes", kQuantize);
  t.add<&O::block_size>("block_size",
                        {"N", "set by the target", "Weights that share a scale: 16, 32, 64, 128 or 256."});
  t.add<&O::symmetric_weights>("symmetric_weights", {.help = "Store no zero points for the blocks."});
  t.add<&O::float32_scales>("float32_scales", {.help = "Store the scales of MatMulNBits in 32 bits, not 16."});
  t.add<&O::max_bits>("max_bits",
                      {"BITS", "",
                       "The size budget of --mode weights4 and --weights int4, as average bits for a weight. "
                       "The most sensitive layers get 8 bits within it."});
}

void add_scopes(Table& t) {
  t.group("Scopes", kQuantize);
  t.add<&O::exclude>("exclude", {"NAME", "", "Leave this node float."});
  t.add<&O::exclude_glob>("exclude_glob", {"PATTERN", "", "Leave the nodes whose names match this glob float."});
  t.add<&O::exclude_regex>("exclude_regex", {"PATTERN", "", "The same, by regular expression."});
  t.add<&O::exclude_type, comma_list<std::string>>("exclude_type",
                                                   {"OP", "", "Leave every node of this operator float."});
  t.add<&O::exclude_between>("exclude_between",
                             {"FIRST:LAST", "", "Leave every node on a path from FIRST to LAST float, ends included."});
  t.add<&O::include>("include", {"NAME", "", "Quantize only this node and those that other include rules match."});
  t.add<&O::include_glob>("include_glob", {"PATTERN", "", "Include the nodes whose names match this glob."});
  t.add<&O::include_regex>("include_regex", {"PATTERN", "", "The same, by regular expression."});
  t.add<&O::include_type, comma_list<std::string>>("include_type", {"OP", "", "Include every node of this operator."});
  t.add<&O::include_between>("include_between", {"FIRST:LAST", "", "Include every node on a path from FIRST to LAST."});
  t.add<&O::overrides>("overrides", {.syntax = "NODES,KEY=VALUE",
                                     .help = "Another precision, granularity, method or range for some nodes, as in "
                                             "'glob:/head/*,precision=int16,range=0:6'. Later ones win.",
                                     .flag = "--override"});
}

void add_data(Table& t) {
  t.group("Data", kReadsData);
  t.add<&O::samples, sample_count>(
      "samples",
      {"N", "512", "Use at most N samples, spread evenly over a folder, or 'all'. For evaluate, the default is 'all'."},
      kReadsText);
  t.add<&O::input, constant_inputs>(
      "input", {"NAME=VALUE", "", "An input that is the same in every sample, such as w=1.0."}, kReadsText);
  t.add<&O::shard>("shard", {"I/N", "", "Read only part I of N of the samples, counted from 0."},
                   bit(Command::calibrate));
  t.add<&O::stats>("stats", {"FILE", "", "Statistics from 'octile calibrate', in place of a calibration pass."},
                   kChoosesRanges);
  t.add<&O::ranges>("ranges", {"FILE", "", "A calibration table to take ranges from."}, kQuantize);

  t.group("Text and sound", kReadsText);
  t.add<&O::tokenizer, tokenizer_name>(
      "tokenizer",
      {"NAME", "the one beside the model", "A tokenizer.json, its folder, or a name on the Hugging Face Hub."});
  t.add<&O::text_columns, comma_list<std::string>>(
      "text_columns", {.syntax = "NAME[,NAME]",
                       .help = "The column or JSON key that holds the texts, or two for pairs. Numbers count from 1.",
                       .once = true});
  t.add<&O::sample_length>("sample_length",
                           {"N", "256 tokens, or 10 s", "The most tokens, or samples of sound, in one input."});
  t.add<&O::sample_rate>(
      "sample_rate", {"HZ", "the model's config, or 16000", "The rate of the sound that the model takes."}, kReadsData);

  t.group("Images", kReadsData);
  t.add<&O::preprocess>(
      "preprocess",
      {"PRESET", "",
       "A preset for the image options: imagenet, clip, caffe, yolo, yolo_corner, yolox, unit, signed or raw."});
  t.add<&O::image_size>("image_size", {"HxW", "the model's", "The size that the model takes, such as 224 or 240x320."});
  t.add<&O::resize>("resize", {"N", "", "Resize the shorter side to N pixels, then crop the centre."});
  t.add<&O::resize_filter>(
      "resize_filter",
      {"FILTER", "the preset's, or bilinear",
       "How images are resized: bilinear and bicubic as in Pillow, or linear and nearest as in OpenCV."});
  t.add<&O::letterbox>("letterbox", {.help = "Fit the whole image, keeping its proportions, and pad the rest."});
  t.add<&O::pad_value>("pad_value", {"PIXEL", "", "What --letterbox pads with, from 0 to 255."});
  t.add<&O::bgr>("bgr", {.help = "Order the channels blue, green, red."});
  t.add<&O::scale>("scale", {"X", "", "The model gets (pixel * scale - mean) / std. A fraction such as 1/255 works."});
  t.add<&O::mean, comma_list<float>>("mean",
                                     {.syntax = "X[,X,X]", .help = "One mean, or one for each channel.", .once = true});
  t.add<&O::std, comma_list<float>>(
      "std", {.syntax = "X[,X,X]", .help = "One standard deviation, or one for each channel.", .once = true});
  t.add<&O::ignore_exif>("ignore_exif", {.help = "Do not turn photos upright by their EXIF tag."});
  t.add<&O::bake_preprocessing>(
      "bake_preprocessing",
      {"LAYOUT", "", "Make the result take uint8 pixels in this layout and preprocess them itself."}, kQuantize);
  t.add<&O::input_size>("input_size", {"HxW", "the model's", "The size of the pixels that --bake-preprocessing takes."},
                        kQuantize);
}

void add_limits(Table& t) {
  t.group("Quality", kQuantize);
  t.add<&O::task>("task", {"TASK", "auto", "What the model's outputs mean, which decides how a result is judged."},
                  kJudges);
  t.add<&O::labels>("labels",
                    {"PATH", "",
                     "The right answers for the data: a list of files and classes, class folders, COCO JSON, YOLO text "
                     "files, or mask or reference images."},
                    kQuantize | bit(Command::evaluate));
  t.add<&O::min_sqnr>("min_sqnr", {"DB", "", "Fail unless every output reaches this signal-to-noise ratio."});
  t.add<&O::min_speedup>("min_speedup", {"X", "", "Fail unless the result is this many times as fast as float."});
  t.add<&O::max_lifted, share>(
      "max_lifted",
      {"SHARE", "set by the target",
       "The most multiply-adds in 16 bits or float, such as 20%. Repair spends them where the task gains most."});
  t.add<&O::metric, refuse_metric>("metric",
                                   {.syntax = "FUNCTION",
                                    .help = "Scores the model at a path, higher being better, to steer repair.",
                                    .flag = "metric"});
  t.add<&O::max_drop>("max_drop", {"X", "", "How far the task's metric may fall, in its own points."},
                      kQuantize | bit(Command::evaluate));
  t.add<&O::without, comma_list<Refinement>>("without", {"STEP", "", "Skip this refinement."});
  t.add<&O::no_verify>("no_verify", {.help = "Do not load, compare or time the result."});

  t.group("Resources", kReadsData);
  t.add<&O::max_memory, byte_count>(
      "max_memory", {"SIZE", "a safe share of what is free", "The most memory to use, such as 2GB, 1500MB or 1.5GiB."});
  t.add<&O::threads>("threads", {"N", "all cores", "The most threads to compute with."}, kReadsText);
  t.add<&O::sample_timeout>("sample_timeout", {"SECONDS", "3600", "How long one run of the model may take."});
  t.add<&O::op_library>("op_library", {"FILE", "", "An ONNX Runtime library with the model's custom operators."},
                        kReadsText);
  t.add<&O::provider>("provider",
                      {"NAME[,KEY=VALUE]", "the CPU",
                       "ONNX Runtime's execution providers to calibrate on, each with its options, as in "
                       "tensorrt,cuda,device_id=1. The first that loads is used."},
                      kCalibrates);
  t.add<&O::checkpoint>(
      "checkpoint", {"FILE", "OUTPUT.checkpoint in the command", "Where a long run saves its progress."}, kCalibrates);
  t.add<&O::resume>("resume", {.help = "Go on from the checkpoint of a run that was stopped."}, kCalibrates);

  t.group("Vendors' compilers", kQuantize);
  t.add<&O::chip>("chip",
                  {"NAME", "v68 or rk3588",
                   "The chip that the check compiles for: v68 to v81 for qnn, or a name such as rk3576 for rknn."});
  t.add<&O::compiler_python, name_or_path>(
      "compiler_python", {"PYTHON", "", "The interpreter that has the compiler, for qnn, rknn and tensorrt."});
  t.add<&O::nncase_python, name_or_path>("nncase_python",
                                         {"PYTHON", "", "The interpreter that has nncase, for k210 and k230."});
  t.add<&O::compile_timeout>("compile_timeout", {"SECONDS", "600", "How long the compiler may take."});
}

}  // namespace

std::span<const OptionField> option_fields() {
  static const std::vector<OptionField> fields = [] {
    Table table;
    add_goals(table);
    add_scopes(table);
    add_data(table);
    add_limits(table);
    return table.take();
  }();
  return fields;
}

}  // namespace octile
