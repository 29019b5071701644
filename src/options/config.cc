#include "options/config.h"

#include <nlohmann/json.hpp>
#include <set>

#include "base/fail.h"
#include "base/json.h"
#include "base/text.h"
#include "base/text_file.h"
#include "options/fields.h"
#include "options/values.h"

namespace octile {
namespace {

using Form = OptionValue::Form;
using Json = nlohmann::json;

constexpr std::size_t kLargestConfig = 16'000'000;

/// Builds values from the parser's events, which keeps keys in their order and bounds the depth.
class ValueBuilder {
 public:
  OptionValue take() { return std::move(root_); }

  bool null() { return add({}); }
  bool boolean(bool value) { return string(value ? "true" : "false"); }
  bool number_integer(std::int64_t value) { return string(std::to_string(value)); }
  bool number_unsigned(std::uint64_t value) { return string(std::to_string(value)); }
  bool number_float(double value, const std::string& /*spelling*/) { return string(text("{}", value)); }
  bool string(const std::string& value) { return add(OptionValue::of(value)); }
  static bool binary(const Json::binary_t& /*bytes*/) { return false; }
  bool start_object(std::size_t /*size*/) { return open(Form::object); }
  bool start_array(std::size_t /*size*/) { return open(Form::list); }
  bool end_object() { return close(); }
  bool end_array() { return close(); }
  bool key(const std::string& name) {
    open_.back().keys.push_back(name);
    return true;
  }
  static bool parse_error(std::size_t /*at*/, const std::string& /*token*/, const Json::exception& error) {
    fail_json(error);
  }

 private:
  bool add(OptionValue value) {
    (open_.empty() ? root_ : open_.back().items.emplace_back()) = std::move(value);
    return true;
  }
  bool open(Form form) {
    if (open_.size() == kDeepestJson) fail_input("values are nested more than {} deep", kDeepestJson);
    open_.push_back({.form = form});
    return true;
  }
  bool close() {
    OptionValue value = std::move(open_.back());
    open_.pop_back();
    return add(std::move(value));
  }

  OptionValue root_;
  std::vector<OptionValue> open_;
};

OptionValue parse_values(std::string_view bytes) {
  const std::string content = decode_text(bytes, "it", InvalidText::keep);
  ValueBuilder builder;
  Json::sax_parse(content, &builder, Json::input_format_t::json, /*strict=*/true, /*ignore_comments=*/true);
  return builder.take();
}

void set_path(std::filesystem::path& path, std::string_view key, const OptionValue& value,
              const std::filesystem::path& folder) {
  if (value.form == Form::none) return;
  try {
    read_value(value, path);
  } catch (const Error& error) {
    fail_input("{}: {}", key, error.what());
  }
  path = folder / path;
}

}  // namespace

Config parse_config(std::string_view content, const std::filesystem::path& folder) {
  const OptionValue root = parse_values(content);
  if (root.form != Form::object) fail_input("expected an object of options, such as {{\"effort\": \"quick\"}}");
  Config config;
  std::set<std::string> seen;
  for (std::size_t i = 0; i < root.items.size(); ++i) {
    const std::string& key = root.keys[i];
    std::string name = keyword_of(key);
    if (name == "data" || name == "output") {
      set_path(name == "data" ? config.data : config.output, key, root.items[i], folder);
    } else {
      name = option_field(key).info.name;
      set_option(config.options, key, root.items[i], folder);
    }
    if (!seen.insert(name).second) fail_input("'{}' is given twice; keep one, with a list for several values", key);
  }
  return config;
}

Config read_config(const std::filesystem::path& file) {
  try {
    return parse_config(read_bytes(file, "it", kLargestConfig), file.parent_path());
  } catch (const Error& error) {
    fail_input("config file '{}': {}", utf8(file), error.what());
  }
}

}  // namespace octile
