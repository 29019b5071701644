#include "options/config.h"

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <fstream>
#include <nlohmann/json.hpp>
#include <set>

#include "base/fail.h"
#include "base/text.h"
#include "options/fields.h"
#include "options/values.h"

namespace octile {
namespace {

using Form = OptionValue::Form;
using Json = nlohmann::json;

constexpr std::size_t kLargestConfig = 16'000'000;
constexpr std::size_t kDeepestNesting = 16;

/// Builds values from the parser's events, which shows repeated keys and bounds the depth.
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
    constexpr std::size_t kLongestMessage = 300;
    std::string_view message = error.what();
    message.remove_prefix(message.find("] ") + 2);
    const bool escape = message.find("backslash") != std::string_view::npos;
    fail_input("not valid JSON: {}{}", message.substr(0, kLongestMessage),
               escape ? ". Write each backslash twice, or use / in paths" : "");
  }

 private:
  bool add(OptionValue value) {
    (open_.empty() ? root_ : open_.back().items.emplace_back()) = std::move(value);
    return true;
  }
  bool open(Form form) {
    if (open_.size() == kDeepestNesting) fail_input("values are nested more than {} deep", kDeepestNesting);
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

/// Windows PowerShell writes UTF-16 unless told otherwise.
std::string from_utf16(std::string_view content, bool big_endian) {
  std::u16string units;
  for (std::size_t i = 2; i + 1 < content.size(); i += 2) {
    const auto high = static_cast<unsigned char>(content[big_endian ? i : i + 1]);
    const auto low = static_cast<unsigned char>(content[big_endian ? i + 1 : i]);
    units.push_back(static_cast<char16_t>(high << 8 | low));
  }
  // JSON's own escapes are UTF-16, so the parser does the converting.
  std::string escaped;
  for (const char16_t unit : units) {
    escaped += unit < 0x80 ? std::string(1, static_cast<char>(unit)) : text("\\u{:04x}", static_cast<unsigned>(unit));
  }
  return escaped;
}

OptionValue parse_json(std::string_view content) {
  std::string converted;
  if (content.starts_with("\xFF\xFE") || content.starts_with("\xFE\xFF")) {
    converted = from_utf16(content, content.front() == '\xFE');
    content = converted;
  }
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

/// Read as a stream, so that a pipe works too.
std::string read_content(const std::filesystem::path& file) {
  std::error_code ignored;
  if (std::filesystem::is_directory(file, ignored)) fail_input("is a folder, not a JSON file");
  std::ifstream stream(file, std::ios::binary);
  if (!stream) fail_input("cannot be opened: {}", std::strerror(errno));
  std::string content;
  std::string block(1 << 16, '\0');
  while (stream.read(block.data(), static_cast<std::streamsize>(block.size())).gcount() > 0) {
    content.append(block, 0, static_cast<std::size_t>(stream.gcount()));
    if (content.size() > kLargestConfig) fail_input("is over the limit of {}", size_text(kLargestConfig));
  }
  return content;
}

}  // namespace

Config parse_config(std::string_view content, const std::filesystem::path& folder) {
  const OptionValue root = parse_json(content);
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
    return parse_config(read_content(file), file.parent_path());
  } catch (const Error& error) {
    fail_input("config file '{}': {}", utf8(file), error.what());
  }
}

}  // namespace octile
