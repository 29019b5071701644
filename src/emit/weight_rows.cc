#include "emit/weight_rows.h"

#include <algorithm>

#include "emit/lookup.h"
#include "format/nearest.h"
#include "format/standard.h"
#include "format/weight_matrix.h"
#include "graph/convert.h"
#include "graph/spill.h"
#include "kernels/transpose.h"

namespace octile {
namespace {

template <typename T>
void copy_as_rows(const void* stored, bool transposed, T* rows, std::size_t count, std::size_t width) {
  if (transposed) return transpose(stored, count, rows, width, width, count);
  std::memcpy(rows, stored, count * width * sizeof(T));
}

Tensor nearest_rows(const WeightMatrix& matrix, const CodeRows& rows, const std::vector<std::int32_t>& zero_points,
                    const Quantizer& quantizer) {
  Tensor codes = Tensor::allocate(DataType::int8, {static_cast<std::int64_t>(rows.rows * rows.width)});
  for (std::size_t first = 0; first < rows.rows; first += matrix.slab()) {
    const std::vector<float> values = matrix.read(first, std::min(matrix.slab(), rows.rows - first));
    Grid grid = grid_of(quantizer);
    grid.scales = rows.scales.values<float>().subspan(first * rows.blocks);
    grid.zero_points = std::span(zero_points).subspan(first * rows.blocks);
    round_to_nearest(values, rows.width, grid, codes.writable_bytes().subspan(first * rows.width, values.size()));
  }
  return codes;
}

WeightMatrix checked_matrix(const Graph& graph, const Site& site) {
  std::optional<WeightMatrix> first;
  for (const Reader& reader : site.readers) {
    const std::optional<WeightMatrix> matrix = weight_matrix(graph, {node_named(graph, reader.node), reader.input});
    if (!first) first = matrix;
    if (!matrix || matrix->rows() != first->rows() || matrix->width() != first->width())
      fail_input("the plan stores '{}' by rows, which '{}' cannot read", site.value, reader.node);
  }
  if (!first) fail_input("the plan gives '{}' no readers", site.value);
  return *first;
}

void check_fit(const Site& site, const Quantizer& quantizer, const WeightMatrix& matrix, const CodeRows& rows) {
  const bool blocked = quantizer.granularity == Granularity::block;
  const bool integer = rows.is_signed || quantizer.type == DataType::uint4 || quantizer.type == DataType::uint8;
  const bool codes_fit =
      !site.codes.defined() || (site.codes.size() == matrix.stored.size() && bits_of(site.codes.type()) == 8);
  if (!integer || !codes_fit || quantizer.axis != (matrix.transposed == blocked ? 0 : 1) ||
      quantizer.scales.size() != rows.rows * rows.blocks || quantizer.zero_points.size() != quantizer.scales.size()) {
    fail_input("the plan's type, axis, scales or codes do not fit the weight '{}'", site.value);
  }
}

}  // namespace

ValueId CodeRows::store(Graph& graph, const std::string& name, const Tensor& tensor) const {
  return graph.add_constant(name, spill ? spilled(tensor) : tensor);
}

CodeRows code_rows(const Writer& writer, const Site& site) {
  const Quantizer& quantizer = writer.quantizer_of(site);
  const WeightMatrix matrix = checked_matrix(writer.graph, site);
  CodeRows rows{.rows = matrix.rows(), .width = matrix.width(), .block = matrix.width()};
  if (quantizer.granularity == Granularity::block) {
    if (quantizer.block_size < 2) fail_input("the plan gives '{}' blocks of {}", site.value, quantizer.block_size);
    rows.block = static_cast<std::size_t>(quantizer.block_size);
  }
  rows.blocks = (rows.width + rows.block - 1) / rows.block;
  rows.bits = bits_of(quantizer.type);
  rows.is_signed = quantizer.type == DataType::int4 || quantizer.type == DataType::int8 ||
                   standard_format(quantizer.type, rows.block) != nullptr;
  rows.spill = site.codes.origin() != nullptr;
  check_fit(site, quantizer, matrix, rows);

  rows.scales = Tensor::allocate(DataType::float32,
                                 {static_cast<std::int64_t>(rows.rows), static_cast<std::int64_t>(rows.blocks)});
  copy_as_rows(quantizer.scales.data(), matrix.transposed, rows.scales.writable<float>().data(), rows.rows,
               rows.blocks);
  std::vector<std::int32_t> zero_points(quantizer.zero_points.size());
  copy_as_rows(quantizer.zero_points.data(), matrix.transposed, zero_points.data(), rows.rows, rows.blocks);
  if (!rows.is_signed || std::ranges::count(zero_points, 0) != std::ssize(zero_points))
    rows.zero_points.assign(zero_points.begin(), zero_points.end());

  if (!site.codes.defined()) {
    rows.codes = nearest_rows(matrix, rows, zero_points, quantizer);
  } else if (!matrix.transposed) {
    rows.codes = site.codes;
  } else {
    rows.codes = Tensor::allocate(site.codes.type(), {static_cast<std::int64_t>(site.codes.size())});
    copy_as_rows(site.codes.bytes().data(), true, rows.codes.writable_bytes().data(), rows.rows, rows.width);
    release_mapped(site.codes);
  }
  return rows;
}

}  // namespace octile
