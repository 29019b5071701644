#include "data/values.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>

#include "base/fail.h"
#include "graph/convert.h"

namespace octile {
namespace {

bool all_finite(std::span<const float> values) {
  // Adding one to a full exponent carries into the sign bit. Blocks of a fixed size let any compiler vectorise this.
  constexpr std::size_t kBlock = 64;
  const auto carry = [](float value) { return (std::bit_cast<std::uint32_t>(value) & 0x7f800000U) + 0x00800000U; };
  std::uint32_t carries = 0;
  for (; values.size() >= kBlock; values = values.subspan(kBlock)) {
    for (std::size_t i = 0; i < kBlock; ++i) carries |= carry(values[i]);
  }
  for (const float value : values) carries |= carry(value);
  return (carries >> 31) == 0;
}

void require_finite(const Tensor& given, const Tensor& result, std::int64_t first, const std::string& subject) {
  if (all_finite(converted(result, DataType::float32).values<float>())) return;
  const Tensor before = converted(given, DataType::float64), after = converted(result, DataType::float64);
  const std::span<const double> values = after.values<double>();
  const auto bad = std::ranges::find_if(values, [](double value) { return !std::isfinite(value); });
  if (bad == values.end()) return;
  const auto index = static_cast<std::size_t>(bad - values.begin());
  const double value = before.values<double>()[index];
  if (std::isfinite(value))
    fail_input("{} holds {}, which is too large for {}", subject, value, name_of(result.type()));
  fail_input("{} holds a value that is not finite ({} at flat index {}). Mend the sample or leave it out", subject,
             std::isnan(value) ? "NaN" : "infinity", static_cast<std::size_t>(first) + index);
}

void require_exact(const Tensor& given, const Tensor& result, const std::string& subject) {
  const Tensor before = converted(given, DataType::float64), after = converted(result, DataType::float64);
  const auto lost = std::ranges::mismatch(before.values<double>(), after.values<double>()).in1;
  if (lost == before.values<double>().end()) return;
  fail_input("{} holds {}, but the model takes {} there. Give whole numbers in that type's range", subject, *lost,
             name_of(result.type()));
}

}  // namespace

Tensor checked_as(const Tensor& tensor, DataType type, const std::string& subject) {
  if (!tensor.defined()) fail_input("{} is not an array", subject);
  if (bits_of(type) < 8) {
    fail_input(
        "{} cannot be fed: the model takes strings, a sequence or packed numbers there. Cut the model after "
        "the step that turns them into an array",
        subject);
  }
  Tensor result = converted(tensor, type);
  if (!is_float(type) && type == tensor.type()) return result;
  // A part at a time, since the checks make wider copies.
  constexpr std::int64_t kPart = 1 << 16;
  const auto count = static_cast<std::int64_t>(tensor.size());
  const Tensor before = tensor.reshaped({count}), after = result.reshaped({count});
  for (std::int64_t first = 0; first < count; first += kPart) {
    const std::int64_t size = std::min(kPart, count - first);
    if (is_float(type)) {
      require_finite(before.rows(first, size), after.rows(first, size), first, subject);
    } else {
      require_exact(before.rows(first, size), after.rows(first, size), subject);
    }
  }
  return result;
}

}  // namespace octile
