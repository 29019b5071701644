#include <algorithm>
#include <bit>
#include <charconv>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <limits>
#include <nlohmann/json.hpp>
#include <optional>

#include "base/fail.h"
#include "base/text.h"
#include "base/text_file.h"
#include "emit/tables/aimet.h"
#include "emit/tables/table.h"

namespace octile {
namespace {

using Json = nlohmann::json;
constexpr std::string_view kSpace = " \t\r\n";

std::string_view without_trailing_space(std::string_view line) {
  return line.substr(0, line.find_last_not_of(kSpace) + 1);
}

/// A number, which ONNX Runtime may have wrapped as an array of one element.
std::optional<float> number_in(const Json& wrapped) {
  const Json* value = wrapped.is_object() && wrapped.contains("data") ? &wrapped.at("data") : &wrapped;
  while (value->is_array() && value->size() == 1) value = &value->front();
  if (!value->is_number()) return std::nullopt;
  const auto number = static_cast<float>(std::clamp(value->get<double>(), -1e39, 1e39));
  return std::isfinite(number) ? std::optional(number) : std::nullopt;
}

std::optional<float> decimal_in(std::string_view digits) {
  const Json value = Json::parse(digits, nullptr, false);
  return value.is_number() ? number_in(value) : std::nullopt;
}

/// The magnitude that a TensorRT scale stands for.
std::optional<float> hexadecimal_in(std::string_view digits) {
  std::uint32_t bits = 0;
  const char* end = digits.data() + digits.size();
  if (digits.size() != 8 || std::from_chars(digits.data(), end, bits, 16).ptr != end) return std::nullopt;
  const auto scale = std::bit_cast<float>(bits);
  if (!std::isfinite(scale) || scale < 0) return std::nullopt;
  return std::min(scale * 127, std::numeric_limits<float>::max());
}

class TableReader {
 public:
  TableReader(std::string_view bytes, const std::string& label) : bytes_(bytes), label_(label) {}

  RangeTable read() && {
    // The flatbuffers form starts with a small offset, so never with a byte order mark.
    const bool wide = bytes_.starts_with("\xff\xfe") || bytes_.starts_with("\xfe\xff");
    if (!wide && bytes_.find('\0') != std::string_view::npos) {
      read_flatbuffers();
    } else {
      // A tensor's name may be any bytes.
      const std::string content = decode_text(bytes_, text("'{}'", label_), InvalidText::keep);
      const std::size_t first = content.find_first_not_of(kSpace);
      if (first != std::string::npos && content[first] == '{') {
        read_json(content);
      } else {
        read_lines(content);
      }
    }
    if (ranges_.empty()) refuse("it holds no tensor");
    return std::move(ranges_);
  }

 private:
  [[noreturn]] void refuse(std::string_view why) const {
    fail_input(
        "'{}' is not a usable calibration table: {}. Give TensorRT's cache, AIMET's encodings, or ONNX Runtime's "
        "calibration.json, "
        ".flatbuffers or .cache",
        label_, why);
  }

  void add(std::string_view name, Range range) {
    const auto [entry, added] = ranges_.emplace(name, range);
    if (!added && entry->second != range) refuse(text("tensor {:?} has two ranges", name));
  }

  /// ONNX Runtime writes a negative number for a tensor that has no positive value.
  void add_magnitude(std::string_view name, float value) { add(name, {0.0F - std::abs(value), std::abs(value)}); }

  void read_lines(std::string_view rest) {
    bool native = false;
    for (std::size_t number = 1; !rest.empty(); ++number) {
      const std::size_t end = std::min(rest.find('\n'), rest.size() - 1);
      const std::string_view line = without_trailing_space(rest.substr(0, end + 1));
      rest.remove_prefix(end + 1);
      if (number == 1 && line.starts_with("TRT-") && line.find(' ') == std::string_view::npos) {
        native = true;
        continue;
      }
      if (line.empty()) continue;
      // Names may hold colons and spaces, and values hold neither.
      const std::string_view separator = native ? ": " : " ";
      const std::size_t split = line.rfind(separator);
      const std::string_view digits = split == std::string_view::npos ? "" : line.substr(split + separator.size());
      const std::optional<float> value = native ? hexadecimal_in(digits) : decimal_in(digits);
      if (!value) {
        refuse(text("line {} is not a name and {}", number, native ? "a scale of 8 hex digits" : "a finite number"));
      }
      // Such as "input: 40000000", which would pass for a decimal number.
      if (!native && line.substr(0, split).ends_with(':') && hexadecimal_in(digits)) {
        refuse("it lacks the first line of a TensorRT cache, such as TRT-100300-EntropyCalibration2");
      }
      add_magnitude(line.substr(0, split), *value);
    }
  }

  void read_json(std::string_view content) {
    const Json document = Json::parse(content, nullptr, false);
    if (!document.is_object()) refuse("its JSON is broken, or holds NaN or Infinity");
    if (is_aimet(document)) {
      try {
        ranges_ = aimet_ranges(document);
      } catch (const Error& error) {
        refuse(error.what());
      }
      return;
    }
    const bool wrapped = document.contains("CLS") && document.contains("data") && document.at("data").is_object();
    for (const auto& [name, entry] : (wrapped ? document.at("data") : document).items()) {
      std::optional<float> low, high;
      if (entry.is_array() && entry.size() >= 2) {
        low = number_in(entry[0]);
        high = number_in(entry[1]);
      } else if (entry.contains("lowest") && entry.contains("highest")) {
        low = number_in(entry.at("lowest"));
        high = number_in(entry.at("highest"));
      }
      if (!low || !high || *low > *high) refuse(text("{:?} has no finite lowest and highest value", name));
      add(name, {*low, *high});
    }
  }

  std::string_view slice(std::int64_t place, std::size_t size) const {
    const auto start = static_cast<std::size_t>(place);
    if (place < 0 || start > bytes_.size() || size > bytes_.size() - start) refuse("it is damaged, or another file");
    return bytes_.substr(start, size);
  }
  template <typename T>
  std::int64_t load(std::int64_t place) const {
    T value;
    std::memcpy(&value, slice(place, sizeof(T)).data(), sizeof(T));
    return value;
  }
  std::int64_t follow(std::int64_t place) const { return place + load<std::uint32_t>(place); }
  std::int64_t field(std::int64_t table, std::int64_t index) const {
    const std::int64_t layout = table - load<std::int32_t>(table), slot = 4 + (2 * index);
    const std::int64_t offset = slot < load<std::uint16_t>(layout) ? load<std::uint16_t>(layout + slot) : 0;
    if (offset == 0) refuse("it is damaged, or another file");
    return follow(table + offset);
  }
  std::string_view string_at(std::int64_t place) const {
    return slice(place + 4, static_cast<std::size_t>(load<std::uint32_t>(place)));
  }

  void read_flatbuffers() {
    const std::int64_t list = field(follow(0), 0), count = load<std::uint32_t>(list);
    std::size_t read = 0;
    for (std::int64_t i = 0; i < count; ++i) {
      const std::int64_t pair = follow(list + 4 + (4 * i));
      const std::string_view name = string_at(field(pair, 0)), digits = string_at(field(pair, 1));
      // Entries that overlap could claim far more memory than the file has bytes.
      read += name.size() + digits.size();
      if (read > 2 * bytes_.size()) refuse("it is damaged, or another file");
      const std::optional<float> value = decimal_in(digits);
      if (!value) refuse(text("{:?} has no finite value", name));
      add_magnitude(name, *value);
    }
  }

  std::string_view bytes_;
  const std::string& label_;
  RangeTable ranges_;
};

}  // namespace

RangeTable parse_table(std::string_view bytes, const std::string& label) { return TableReader(bytes, label).read(); }

RangeTable read_table(const std::filesystem::path& path) {
  return parse_table(read_bytes(path, text("'{}'", utf8(path))), utf8(path));
}

}  // namespace octile
