#include <iterator>
#include <nlohmann/json.hpp>
#include <sstream>

#include "base/fail.h"
#include "base/json.h"
#include "base/resources.h"
#include "base/text.h"
#include "base/text_file.h"
#include "targets/target.h"

namespace octile {
namespace {

using Json = nlohmann::json;

constexpr std::string_view kFolder = "targets/builtin/";
constexpr std::string_view kEnding = ".json";
constexpr int kFormatVersion = 3;
constexpr std::size_t kLargestFile = 1 << 20;

/// Reads an object's members, and refuses those that nobody asked for.
class Fields {
 public:
  Fields(const Json& object, std::string where) : object_(object), where_(std::move(where)) {
    if (!object.is_object()) fail_input("{} must be an object in braces", where_);
  }

  const Json* find(const std::string& key) {
    known_.push_back(key);
    const auto found = object_.find(key);
    return found == object_.end() ? nullptr : &*found;
  }

  template <typename T>
  void read(const std::string& key, T& field) {
    const Json* given = find(key);
    if (given == nullptr) return;
    try {
      if (given->is_number() && *given < 0) fail_input("{}: '{}' must not be negative", where_, key);
      given->get_to(field);
    } catch (const Json::exception&) {
      fail_input("{}: '{}' cannot be a {}. Write it like {}", where_, key, given->type_name(), Json(field).dump());
    }
  }

  template <typename T>
  void read(const std::string& key, T& field, const std::map<std::string, T>& words) {
    std::string word;
    read(key, word);
    if (word.empty()) return;
    if (!words.contains(word)) {
      std::vector<std::string> choices;
      for (const auto& entry : words) choices.push_back(entry.first);
      fail_input("{}: '{}' cannot be '{}'. Use one of {}", where_, key, word, joined(choices));
    }
    field = words.at(word);
  }

  template <typename Read>
  void nested(const std::string& key, Read read_members) {
    const Json* given = find(key);
    if (given == nullptr) return;
    Fields inner(*given, text("{}, '{}'", where_, key));
    read_members(inner);
    inner.finish();
  }

  std::vector<std::string> keys() const {
    std::vector<std::string> all;
    for (const auto& member : object_.items()) all.push_back(member.key());
    return all;
  }

  void finish() const {
    for (const std::string& key : keys()) {
      if (std::ranges::find(known_, key) != known_.end()) continue;
      fail_input("{}: there is no setting '{}'. The nearest is {}", where_, key, listed(nearest_names(key, known_, 1)));
    }
  }

 private:
  const Json& object_;
  std::string where_;
  std::vector<std::string> known_;
};

std::vector<std::string> split_words(const std::string& words) {
  std::istringstream stream(words);
  return {std::istream_iterator<std::string>(stream), {}};
}

void read_rule(Fields& fields, OperatorRule& rule) {
  using Role = OperatorRule::Role;
  fields.read("role", rule.role,
              {{"layer", Role::layer}, {"compute", Role::compute}, {"shared", Role::shared}, {"pass", Role::pass}});
  fields.read("ending", rule.ending,
              {{"float", Ending::floating}, {"either", Ending::either}, {"integer", Ending::integer}});
  fields.read("anchor", rule.anchor);
  fields.read("skip_only", rule.skip_only);
  fields.read("dynamic", rule.dynamic);
  fields.read("two_activations", rule.two_activations);
  fields.read("least_channels", rule.least_channels);
  fields.read("least_rows", rule.least_rows);
  fields.read("most_taps", rule.most_taps);
  fields.read("least_group_inputs", rule.least_group_inputs);
  fields.read("takes_bias", rule.takes_bias);
  fields.read("narrow_second", rule.narrow_second);
  fields.read("wide_grid", rule.wide_grid);
}

void read_costs(Fields& fields, OperatorCosts& costs) {
  for (const auto& [key, cost] : {std::pair{"float", &costs.floating}, std::pair{"integer", &costs.integer}}) {
    std::array terms = {cost->fixed, cost->per_product, cost->per_tap, cost->per_output};
    fields.read(key, terms);
    *cost = {terms[0], terms[1], terms[2], terms[3]};
  }
}

/// Reads a table whose keys each list operators. A null entry removes them.
template <typename Table, typename Read>
void read_table(Fields& fields, const std::string& key, Table& table, Read read_entry) {
  fields.nested(key, [&](Fields& entries) {
    for (const std::string& names : entries.keys()) {
      for (const std::string& name : split_words(names)) {
        if (entries.find(names)->is_null()) {
          table.erase(name);
        } else {
          entries.nested(names, [&](Fields& entry) { read_entry(entry, table[name]); });
        }
      }
    }
  });
}

void read_kernels(Fields& fields, Target::Operators& operators, AttentionRule& attention) {
  read_table(fields, "operators", operators, read_rule);
  fields.nested("attention", [&](Fields& inner) {
    inner.read("head_sizes", attention.head_sizes);
    inner.read("longest", attention.longest);
    inner.read("masks", attention.masks);
  });
}

void read_formats(Fields& fields, Target& target) {
  using enum DataType;
  fields.nested("activations", [&](Fields& inner) {
    inner.read("type", target.activations.type, {{"uint8", uint8}, {"int8", int8}});
    inner.read("wide_type", target.activations.wide_type, {{"uint16", uint16}, {"int16", int16}, {"none", undefined}});
    if (inner.find("wide_type") != nullptr) target.activations.lifted_type = undefined;
    inner.read("lifted_type", target.activations.lifted_type, {{"uint16", uint16}, {"int16", int16}});
    inner.read("symmetric", target.activations.symmetric);
    inner.read("always_centred", target.activations.always_centred);
    inner.read("clips_evenly", target.activations.clips_evenly);
    inner.read("zero_point_zero", target.activations.zero_point_zero);
    inner.read("fp8", target.activations.fp8);
  });
  fields.nested("weights", [&](Fields& inner) {
    inner.read("granularity", target.weights.granularity,
               {{"tensor", Granularity::tensor}, {"channel", Granularity::channel}});
    inner.read("limit", target.weights.limit);
    inner.read("depthwise_limit", target.weights.depthwise_limit);
    inner.read("reach", target.weights.reach);
    inner.read("blocks", target.weights.blocks);
    inner.read("wide_blocks", target.weights.wide_blocks);
    inner.read("int4", target.weights.int4);
    inner.read("fp4", target.weights.fp4);
    inner.read("e8m0_scales", target.weights.e8m0_scales);
    inner.read("dequantizes_int8", target.weights.dequantizes_int8);
    inner.read("integer_lookups", target.weights.integer_lookups);
  });
  fields.read("bias", target.integer_bias, {{"int32", true}, {"float", false}});
  fields.read("least_scale", target.least_scale);
}

void check_sense(const Target& target, const std::string& where) {
  // The opsets that models can be raised and lowered to.
  constexpr std::int64_t kMostOpset = 25, kLeastLimit = 19;
  for (const std::int32_t limit : {target.weights.limit, target.weights.depthwise_limit}) {
    if (limit < 1 || limit > 127) fail_input("{}: a weight limit of {} is outside 1 to 127", where, limit);
  }
  if (!(target.least_scale > 0)) fail_input("{}: 'least_scale' must be above 0", where);
  if (target.activations.zero_point_zero &&
      !(target.activations.symmetric && target.activations.type == DataType::int8)) {
    fail_input("{}: 'zero_point_zero' needs symmetric int8 activations", where);
  }
  if (target.usual_lifted > 1) fail_input("{}: 'usual_lifted' is a share from 0 to 1, such as 0.2", where);
  if (target.least_opset > kMostOpset) fail_input("{}: 'least_opset' can be {} at most", where, kMostOpset);
  if (target.most_opset != 0 && target.most_opset < std::max(target.least_opset, kLeastLimit))
    fail_input("{}: 'most_opset' must be at least {}, and no less than 'least_opset'", where, kLeastLimit);
  for (const auto& [op, rule] : target.operators) {
    if (!rule.wide_grid.empty() && (rule.wide_grid.size() != 2 || !(rule.wide_grid[0] > 0)))
      fail_input("{}: the 'wide_grid' of '{}' must be a scale above 0 and a zero point", where, op);
    const bool has_weights = op == "Conv" || op == "ConvTranspose" || op == "Gemm" || op == "MatMul";
    if (has_weights != (rule.role == OperatorRule::Role::layer)) {
      fail_input("{}: '{}' has the wrong role. Conv, ConvTranspose, Gemm and MatMul, and only they, are 'layer'", where,
                 op);
    }
  }
}

Target parse_target(std::string_view content, const std::string& where) {
  Json json;
  try {
    json = parse_json(content);
  } catch (const Error& error) {
    fail_input("{}: {}", where, error.what());
  }
  Fields fields(json, where);
  int version = kFormatVersion;
  fields.read("version", version);
  if (version > kFormatVersion) fail_input("{} has format version {}. Upgrade octile to read it", where, version);

  std::map<std::string, std::string> bases;
  for (const std::string& name : builtin_targets()) bases[name] = name;
  std::string base;
  fields.read("based_on", base, bases);
  Target target = base.empty() ? Target{} : load_target(base);

  fields.read("name", target.name);
  if (target.name.empty()) fail_input("{} needs a 'name'", where);
  fields.read("runtime", target.runtime, known_runtimes());
  read_formats(fields, target);
  fields.read("mode", target.usual_mode,
              {{"auto", Mode::automatic}, {"weights8", Mode::weights8}, {"weights4", Mode::weights4}});
  fields.read("least_opset", target.least_opset);
  fields.read("most_opset", target.most_opset);
  fields.read("fixed_shapes", target.fixed_shapes);
  fields.read("half_floats", target.half_floats);
  fields.read("half_quantizers", target.half_quantizers);
  fields.read("usual_lifted", target.usual_lifted);
  fields.read("power_of_two", target.power_of_two);
  fields.read("fully_integer", target.fully_integer);
  fields.read("mixed_widths", target.mixed_widths);
  fields.read("absorbs_clips", target.absorbs_clips);
  fields.read("rewrites_eagerly", target.rewrites_eagerly);
  fields.read("signed_needs_one_reader", target.signed_needs_one_reader);
  fields.read("channel_scaling_is_free", target.channel_scaling_is_free);
  fields.read("fused", target.fused);
  fields.read("rewrites", target.rewrites);
  fields.read("required_rewrites", target.required_rewrites);
  read_kernels(fields, target.operators, target.attention);
  // What the file says of 8 bits holds for FP8 too, unless it says otherwise there.
  read_kernels(fields, target.fp8_operators, target.fp8_attention);
  fields.nested("in_fp8", [&](Fields& inner) { read_kernels(inner, target.fp8_operators, target.fp8_attention); });
  read_table(fields, "costs", target.costs, read_costs);
  fields.finish();
  check_sense(target, where);
  return target;
}

RuntimeFacts parse_runtime(std::string_view content, std::string_view path) {
  const Json json = Json::parse(content);
  Fields fields(json, std::string(path));
  RuntimeFacts runtime;
  fields.read("name", runtime.name);
  fields.read("title", runtime.title);
  fields.read("compiles", runtime.compiles);
  fields.read("runs_here", runtime.runs_here);
  fields.read("takes_any_model", runtime.takes_any_model);
  fields.read("pads_blocks", runtime.pads_blocks);
  fields.read("dynamic_lstm", runtime.dynamic_lstm);
  fields.read("qoperator", runtime.qoperator);
  fields.read("channel_activations", runtime.channel_activations);
  fields.read("library_megabytes", runtime.library_megabytes);
  fields.read("more_weight_copies", runtime.more_weight_copies);
  fields.read("oldest_release", runtime.oldest_release);
  fields.read("wide_blocks_since", runtime.wide_blocks_since);
  fields.read("file_ending", runtime.file_ending);
  fields.read("file_kind", runtime.file_kind);
  fields.read("compiler_script", runtime.compiler_script);
  fields.read("compiler_remedy", runtime.compiler_remedy);
  fields.read("has_chips", runtime.has_chips);
  fields.read("simulates", runtime.simulates);
  fields.read("gpu_title", runtime.gpu_title);
  std::vector<std::string> lines;
  fields.read("gpu_operators", lines);
  for (const std::string& op : split_words(joined(lines, " "))) runtime.gpu_operators.insert(op);
  fields.finish();
  return runtime;
}

}  // namespace

const std::map<std::string, RuntimeFacts>& known_runtimes() {
  static const std::map<std::string, RuntimeFacts> runtimes = [] {
    std::map<std::string, RuntimeFacts> found = {{RuntimeFacts().name, {}}};
    for (const auto& [path, content] : resources()) {
      if (!path.starts_with("backends/") || !path.ends_with("/runtime.json")) continue;
      const RuntimeFacts runtime = parse_runtime(content, path);
      found[runtime.name] = runtime;
    }
    return found;
  }();
  return runtimes;
}

std::vector<std::string> builtin_targets() {
  std::vector<std::string> names;
  for (const auto& entry : resources()) {
    const std::string_view path = entry.first;
    if (path.starts_with(kFolder))
      names.emplace_back(path.substr(kFolder.size(), path.size() - kFolder.size() - kEnding.size()));
  }
  return names;
}

Target load_target(const std::string& name_or_path) {
  const std::string where = text("target '{}'", name_or_path);
  const auto builtin = resources().find(text("{}{}{}", kFolder, name_or_path, kEnding));
  if (builtin != resources().end()) return parse_target(builtin->second, where);
  std::error_code absent;
  if (!std::filesystem::is_regular_file(path_from_utf8(name_or_path), absent)) {
    fail_input("there is no {}. Use one of {}, or the path of a target file", where, joined(builtin_targets()));
  }
  return parse_target(read_bytes(path_from_utf8(name_or_path), where, kLargestFile), where);
}

}  // namespace octile
