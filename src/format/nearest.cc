#include "format/nearest.h"

#include <algorithm>

#include "base/fail.h"
#include "base/text.h"
#include "format/element.h"
#include "graph/convert.h"

namespace octile {
namespace {

/// How many neighbouring elements of the tensor have one scale.
std::size_t run_of_one_scale(const Tensor& tensor, const Quantizer& quantizer) {
  if (quantizer.granularity == Granularity::tensor) return std::max<std::size_t>(tensor.size(), 1);
  const auto axis = static_cast<std::size_t>(quantizer.axis);
  if (axis >= tensor.shape().size() || tensor.shape()[axis] != std::ssize(quantizer.scales) ||
      bits_of(quantizer.type) < 8) {
    fail_input("{} scales do not fit axis {} of a weight of shape {}", quantizer.scales.size(), axis,
               shape_text(tensor.shape()));
  }
  return element_count(std::span(tensor.shape()).subspan(axis + 1));
}

}  // namespace

void round_to_nearest(std::span<const float> rows, std::size_t width, const Grid& grid, std::span<std::byte> codes) {
  const Element& element = element_of(grid.type);
  const std::size_t block = grid.block == 0 ? width : grid.block, bytes = (bits_of(grid.type) + 7) / 8;
  if (codes.size() != rows.size() * bytes) fail_internal("the codes do not fit the weights to round");
  for (std::size_t at = 0, index = 0; at < rows.size(); index = (index + 1) % grid.scales.size()) {
    const std::size_t size = std::min({block, width - (at % width), rows.size() - at});
    const std::int32_t zero_point = grid.zero_points.empty() ? 0 : grid.zero_points[index];
    element.round(rows.subspan(at, size), {grid.scales[index], zero_point, grid.lowest, grid.highest},
                  &codes[at * bytes]);
    at += size;
  }
}

Tensor nearest_codes(const Tensor& constant, const Quantizer& quantizer) {
  // A large weight goes a slab at a time, so that it is never all in memory as floats.
  constexpr std::size_t kSlabElements = 1 << 18;
  Tensor codes = Tensor::allocate(quantizer.type, constant.shape());
  if (constant.size() == 0) return codes;
  const std::size_t run = run_of_one_scale(constant, quantizer), bytes = codes.bytes().size() / codes.size();
  const Tensor table = constant.shape().empty() ? constant.reshaped({1}) : constant;
  const auto rows = static_cast<std::size_t>(table.shape()[0]), width = table.size() / rows;
  const std::size_t slab = std::max<std::size_t>(1, kSlabElements / width);
  const bool by_row = quantizer.granularity == Granularity::channel && quantizer.axis == 0;
  for (std::size_t first = 0; first < rows; first += slab) {
    std::vector<float> values = to_floats(
        table.rows(static_cast<std::int64_t>(first), static_cast<std::int64_t>(std::min(slab, rows - first))));
    const std::span<std::byte> out = codes.writable_bytes().subspan(first * width * bytes, values.size() * bytes);
    Grid grid = grid_of(quantizer);
    if (by_row) {
      grid.scales = grid.scales.subspan(first);
      grid.zero_points = grid.zero_points.subspan(first);
    }
    if (run > 1 || bytes > 1 || !quantizer.symmetric) {
      round_to_nearest(values, run, grid, out);
      continue;
    }
    // With a scale for each column, dividing first lets the kernel round whole vectors.
    for (std::size_t at = 0; at < values.size(); at += grid.scales.size()) {
      for (std::size_t i = 0; i < std::min(grid.scales.size(), values.size() - at); ++i)
        values[at + i] /= grid.scales[i];
    }
    constexpr float kOne[] = {1};
    round_to_nearest(values, values.size(), {kOne, {}, 0, grid.lowest, grid.highest, grid.type}, out);
  }
  release_mapped(constant);
  return codes;
}

std::vector<float> dequantized(const Tensor& codes, const Quantizer& quantizer) {
  std::vector<float> values = to_floats(codes);
  const std::size_t run = run_of_one_scale(codes, quantizer);
  for (std::size_t i = 0; i < values.size(); ++i) {
    const std::size_t channel = i / run % quantizer.scales.size();
    values[i] = (values[i] - static_cast<float>(quantizer.zero_points[channel])) * quantizer.scales[channel];
  }
  return values;
}

}  // namespace octile
