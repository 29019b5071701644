#pragma once

// Dense algebra on panels: row-major matrices of at most `kPanel` columns, padded to a multiple of `kPadding`, with no
// gap between rows. Callers keep their data in panels, so nothing is ever repacked.

#include <cstddef>
#include <new>
#include <vector>

#include "kernels/spacing.h"

namespace octile {

inline constexpr std::size_t kPanel = 64;
inline constexpr std::size_t kPadding = 16;

constexpr std::size_t padded(std::size_t columns) { return (columns + kPadding - 1) / kPadding * kPadding; }

/// Starts on a cache line, so that no vector straddles two.
template <typename T>
struct LineAllocator {
  using value_type = T;
  LineAllocator() = default;
  template <typename Other>
  explicit LineAllocator(const LineAllocator<Other>& /*other*/) {}
  T* allocate(std::size_t count) { return static_cast<T*>(::operator new (count * sizeof(T), std::align_val_t{64})); }
  void deallocate(T* data, std::size_t /*count*/) { ::operator delete (data, std::align_val_t{64}); }
  bool operator==(const LineAllocator&) const = default;
};
using AlignedFloats = std::vector<float, LineAllocator<float>>;

/// The element (row, k) is at data[row * row_stride + k * depth_stride].
struct Factor {
  const float* data = nullptr;
  std::size_t row_stride = 0;
  std::size_t depth_stride = 0;
};

struct ProductSize {
  std::size_t rows = 0;
  std::size_t columns = 0;  ///< padded
  std::size_t depth = 0;
};

/// c += sign * a * b, where c and b are panels.
void multiply_add(float* c, float sign, const Factor& a, const float* b, ProductSize size);

/// The weights that one input has in several outputs. Each array has one entry for each output, padded.
struct RoundingStep {
  float* weights;  ///< replaced by their errors: the weight less what it was rounded to
  float* carried;  ///< the error passed on to them, times `pivot`; replaced by their codes less the zero point
  const float* scales;
  const float* least;  ///< code less the zero point
  const float* most;
  float* residuals;  ///< gains the square of `pivot` times the distance from the corrected weight to its code
  float pivot;
  Spacing codes = kWholeNumbers;
};

void round_step(const RoundingStep& step, std::size_t outputs);

}  // namespace octile
