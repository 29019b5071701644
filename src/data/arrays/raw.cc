#include "data/arrays/raw.h"

#include <algorithm>

#include "base/fail.h"
#include "base/text.h"

namespace octile {

Shape raw_shape(const FedInput& input, std::uint64_t bytes, RawFile kind) {
  const auto refuse = [&](const std::string& why) {
    fail_input("it is a raw tensor of {} for '{}' ({}), {}. Save it with numpy.save, which records the type and shape",
               counted(bytes, "byte"), input.name, input.description(), why);
  };
  if (bytes == 0) fail_input("it is empty");
  const auto width = static_cast<std::uint64_t>(bits_of(input.type) / 8);
  if (width == 0 || !input.shape) refuse("whose size the model does not state");

  Shape shape;
  std::vector<std::size_t> open;
  for (const Dimension& dimension : *input.shape) {
    const bool batch = shape.empty() && input.batched;
    if (!batch && !dimension.known()) open.push_back(shape.size());
    shape.push_back(batch || !dimension.known() ? 1 : dimension.size);
  }
  if (open.size() > 1) refuse("which is ambiguous, since several of those sizes are open");

  const std::uint64_t values = element_count(shape), count = bytes / width / values;
  const bool divides = count * values * width == bytes;
  if (divides && !open.empty()) {
    shape[open.front()] = static_cast<std::int64_t>(count);
    return shape;
  }
  if (!open.empty()) refuse(text("which takes a multiple of {}", counted(values * width, "byte")));
  if (divides && (count == 1 || (input.batched && input.shape->front().size == static_cast<std::int64_t>(count)))) {
    if (input.batched) shape.front() = static_cast<std::int64_t>(count);
    return shape;
  }
  const std::uint64_t other_width = bytes % values == 0 ? bytes / values : 0;
  if (other_width == 1 || other_width == 2 || other_width == 4 || other_width == 8) {
    const std::string other = text("one sample of {}-bit values", 8 * other_width);
    refuse(divides ? text("which is ambiguous: it may be {} samples, or {}", count, other)
                   : text("so it seems to be {}, where the model takes {} bits", other, 8 * width));
  }
  if (!divides || kind == RawFile::sample) refuse(text("but one sample takes {}", counted(values * width, "byte")));
  shape.insert(shape.begin(), static_cast<std::int64_t>(count));
  return shape;
}

}  // namespace octile
