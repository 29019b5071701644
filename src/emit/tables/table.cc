#include "emit/tables/table.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <limits>
#include <nlohmann/json.hpp>

#include "base/fail.h"

namespace octile {
namespace {

float magnitude_of(const std::string& name, Range range) {
  if (!std::isfinite(range.low) || !std::isfinite(range.high)) {
    fail_input("tensor '{}' has the range [{}, {}], which no table can hold", name, range.low, range.high);
  }
  return std::max(std::abs(range.low), std::abs(range.high));
}

/// As Python prints the float once it is widened to a double.
std::string decimal(float value) {
  const std::string digits = text("{}", static_cast<double>(value));
  return digits.find_first_of(".e") == std::string::npos ? digits + ".0" : digits;
}

std::string on_one_line(const std::string& name) {
  if (name.find_first_of(std::string_view("\r\n\0", 3)) != std::string::npos) {
    fail_input("the name of tensor {:?} cannot stand on one line of a table. Rename it in the model", name);
  }
  return name;
}

/// Written from the front, with each offset filled in once its target's place is known.
class Flatbuffer {
 public:
  template <typename T>
  std::size_t put(T value) {
    bytes.append(reinterpret_cast<const char*>(&value), sizeof(T));
    return bytes.size() - sizeof(T);
  }
  /// Makes the offset at `field` point at what comes next.
  void link(std::size_t field) {
    const auto offset = static_cast<std::uint32_t>(bytes.size() - field);
    std::memcpy(&bytes[field], &offset, sizeof(offset));
  }
  /// The layout of a table whose fields are all offsets.
  std::size_t vtable(std::uint16_t fields) {
    const std::size_t place = put<std::uint16_t>(4 + (2 * fields));
    put<std::uint16_t>(4 + (4 * fields));
    for (std::uint16_t field = 0; field < fields; ++field) put<std::uint16_t>(4 + (4 * field));
    align();
    return place;
  }
  void table(std::size_t field, std::size_t layout) {
    link(field);
    put(static_cast<std::int32_t>(bytes.size() - layout));
  }
  void string(std::size_t field, std::string_view value) {
    link(field);
    put(static_cast<std::uint32_t>(value.size()));
    bytes.append(value).push_back('\0');
    align();
  }

  std::string bytes;

 private:
  void align() { bytes.resize((bytes.size() + 3) / 4 * 4); }
};

std::string_view onnxruntime_name(Method method) {
  if (method == Method::percentile) return "Percentile";
  return method == Method::entropy ? "Entropy" : "MinMax";
}

}  // namespace

std::string tensorrt_cache(const RangeTable& ranges, const TensorRtHeader& header) {
  std::string cache = text("TRT-{}-{}\n", header.version, header.algorithm);
  for (const auto& [name, range] : ranges) {
    const float magnitude = magnitude_of(name, range);
    const float scale = std::max((magnitude > 0 ? magnitude : 1) / 127, std::numeric_limits<float>::min());
    cache += text("{}: {:08x}\n", on_one_line(name), std::bit_cast<std::uint32_t>(scale));
  }
  return cache;
}

std::string onnxruntime_flatbuffers(const RangeTable& ranges) {
  static_assert(std::endian::native == std::endian::little);
  Flatbuffer out;
  const std::size_t root = out.put<std::uint32_t>(0), root_layout = out.vtable(1), pair_layout = out.vtable(2);
  out.table(root, root_layout);
  out.link(out.put<std::uint32_t>(0));
  std::size_t entry = out.put(static_cast<std::uint32_t>(ranges.size()));
  out.bytes.append(4 * ranges.size(), '\0');
  for (const auto& [name, range] : ranges) {
    out.table(entry += 4, pair_layout);
    const std::size_t key = out.put<std::uint32_t>(0), value = out.put<std::uint32_t>(0);
    out.string(key, name);
    out.string(value, decimal(magnitude_of(name, range)));
  }
  return std::move(out.bytes);
}

std::string onnxruntime_json(const RangeTable& ranges, Method method) {
  const auto array = [](float value) {
    return text(R"({{"data": [{}], "dtype": "float32", "CLS": "numpy.array"}})", decimal(value));
  };
  std::string entries;
  for (const auto& [name, range] : ranges) {
    magnitude_of(name, range);
    try {
      entries += text(R"({}{}: {{"lowest": {}, "highest": {}, "CLS": "TensorData"}})", entries.empty() ? "" : ", ",
                      nlohmann::json(name).dump(-1, ' ', true), array(range.low), array(range.high));
    } catch (const nlohmann::json::exception&) {
      fail_input("the name of tensor {:?} is not UTF-8, so JSON cannot hold it. Rename it in the model", name);
    }
  }
  return text(R"({{"CLS": "TensorsData", "data": {{{}}}, )"
              R"("calibration_method": {{"CLS": "CalibrationMethod", "value": "CalibrationMethod.{}"}}}})",
              entries, onnxruntime_name(method));
}

std::string onnxruntime_text(const RangeTable& ranges) {
  std::string lines;
  for (const auto& [name, range] : ranges)
    lines += text("{} {}\n", on_one_line(name), decimal(magnitude_of(name, range)));
  return lines;
}

}  // namespace octile
