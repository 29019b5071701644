#include "options/stored.h"

#include <nlohmann/json.hpp>

#include "base/fail.h"
#include "options/config.h"
#include "options/fields.h"

namespace octile {
namespace {

using Json = nlohmann::json;

Json spelled(const ImageSize& size) { return text("{}x{}", size.height, size.width); }
Json spelled(const Range& range) { return {range.low, range.high}; }
Json spelled(const Between& ends) {
  return ends.joined.empty() ? Json{{"firsts", ends.firsts}, {"lasts", ends.lasts}} : Json(ends.joined);
}
Json spelled(const Override& rule);

template <typename T>
Json spelled(const T& field) {
  if constexpr (std::is_enum_v<T>) {
    return name_of(field);
  } else if constexpr (requires { field.has_value(); }) {
    return field ? spelled(*field) : Json();
  } else if constexpr (std::ranges::range<T> && !std::is_same_v<T, std::string>) {
    Json list = Json::array();
    for (const auto& item : field) list.push_back(spelled(item));
    return list;
  } else {
    return field;
  }
}

Json spelled(const Override& rule) {
  return {{"nodes", rule.nodes},
          {"precision", spelled(rule.precision)},
          {"granularity", spelled(rule.granularity)},
          {"method", spelled(rule.method)},
          {"range", spelled(rule.range)}};
}

using O = Options;

void each_shaping(auto visit) {
  visit("mode", &O::mode);
  visit("effort", &O::effort);
  visit("method", &O::method);
  visit("activations", &O::activations);
  visit("weights", &O::weights);
  visit("format", &O::format);
  visit("quantize_all", &O::quantize_all);
  visit("full_range_weights", &O::full_range_weights);
  visit("per_tensor_weights", &O::per_tensor_weights);
  visit("symmetric_activations", &O::symmetric_activations);
  visit("power_of_two", &O::power_of_two);
  visit("integer_io", &O::integer_io);
  visit("block_size", &O::block_size);
  visit("symmetric_weights", &O::symmetric_weights);
  visit("float32_scales", &O::float32_scales);
  visit("exclude", &O::exclude);
  visit("exclude_glob", &O::exclude_glob);
  visit("exclude_regex", &O::exclude_regex);
  visit("exclude_type", &O::exclude_type);
  visit("exclude_between", &O::exclude_between);
  visit("include", &O::include);
  visit("include_glob", &O::include_glob);
  visit("include_regex", &O::include_regex);
  visit("include_type", &O::include_type);
  visit("include_between", &O::include_between);
  visit("overrides", &O::overrides);
  visit("bake_preprocessing", &O::bake_preprocessing);
  visit("input_size", &O::input_size);
  visit("input_shape", &O::input_shape);
  visit("runtime_version", &O::runtime_version);
}

/// They shape the graph only where they are baked in.
void each_preprocessing(auto visit) {
  visit("preprocess", &O::preprocess);
  visit("image_size", &O::image_size);
  visit("resize", &O::resize);
  visit("resize_filter", &O::resize_filter);
  visit("letterbox", &O::letterbox);
  visit("pad_value", &O::pad_value);
  visit("bgr", &O::bgr);
  visit("scale", &O::scale);
  visit("mean", &O::mean);
  visit("std", &O::std);
}

}  // namespace

std::string shaping_options(const Options& options) {
  Json json = {{"target", options.target}};
  const auto add = [&](const char* name, auto field) {
    if (option_field(name).is_set(options)) json[name] = spelled(options.*field);
  };
  each_shaping(add);
  if (options.bake_preprocessing) each_preprocessing(add);
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

Options options_for_applying(const std::string& shaping, const Options& given) {
  for (const OptionField& field : option_fields()) {
    if (field.is_set(given) && !field.info.applies_to(Command::compare) && field.info.name != "no_verify")
      fail_input("{} has no effect on 'apply', since the plan decides; leave it out", field.info.flag);
  }
  const Options stored = parse_config(shaping, {}).options;
  Options options = given;
  const auto take = [&](const char* name, auto field) {
    const OptionField& option = option_field(name);
    if (option.is_set(given)) fail_input("{} is baked into the model by the plan; leave it out", option.info.flag);
    options.*field = stored.*field;
  };
  take("target", &O::target);
  each_shaping(take);
  if (stored.bake_preprocessing) each_preprocessing(take);
  return options;
}

}  // namespace octile
