#include "format/format.h"

#include <algorithm>
#include <array>

#include "base/fail.h"
#include "format/element.h"
#include "format/standard.h"
#include "kernels/matrix.h"
#include "kernels/transpose.h"

namespace octile {

bool WeightFormat::symmetric() const { return element_of(type).lowest < 0; }

double WeightFormat::stored_bits(std::size_t rows, std::size_t width) const {
  const std::size_t size = block_in(width), blocks = (width + size - 1) / size;
  const std::size_t zero_points = symmetric() ? 0 : ((blocks * bits()) + 7) / 8 * 8;
  const StandardFormat* standard = standard_format(type, block);
  const int scale_bits = standard != nullptr ? standard->scale_bits : half_scales ? 16 : 32;
  const std::size_t scales = granularity == Granularity::tensor ? 0 : blocks * scale_bits;
  return static_cast<double>(rows * ((blocks * size * bits()) + scales + zero_points));
}

std::string WeightFormat::describe() const {
  if (standard_format(type, block) != nullptr) return text("FP{} in blocks of {}", bits(), block);
  if (granularity == Granularity::block) return text("{} bits in blocks of {}", bits(), block);
  return text("{} bits {}", bits(), granularity == Granularity::channel ? "for each channel" : "with one scale");
}

Quantizer WeightFormat::quantizer(int axis) const {
  return {.kind = QuantizerKind::weight,
          .type = type,
          .granularity = granularity,
          .axis = granularity == Granularity::tensor ? 0 : axis,
          .block_size = static_cast<int>(block),
          .symmetric = symmetric(),
          .lowest = limit > 0 ? -limit : element_of(type).lowest,
          .highest = limit > 0 ? limit : element_of(type).highest};
}

BlockGrid WeightFormat::grid(const FitSettings& settings) const {
  const Quantizer codes = quantizer(0);
  const StandardFormat* standard = standard_format(type, block);
  BlockGrid made{.lowest = static_cast<float>(codes.lowest),
                 .highest = static_cast<float>(codes.highest),
                 .symmetric = codes.symmetric,
                 .search = settings.search && bits() < 8,  // at 8 bits nothing is gained by clipping
                 .least_scale = settings.least_scale,
                 .emphasis = settings.emphasise ? 1.0F : 0.0F,
                 .scales = standard != nullptr ? standard->scales
                           : half_scales       ? kFloat16Numbers
                                               : Spacing(),
                 .codes = element_of(type).spacing};
  // A whole channel has larger outliers than a block, and gains by clipping more.
  if (granularity != Granularity::block) made.step = 0.045F;
  // The largest codes of a float type lie far apart, so a block may do better without the last of them.
  if (!element_of(type).is_integer()) {
    made.widest = 1.5F;
    made.step = 0.06F;
  }
  return made;
}

Scales WeightFormat::fit(std::span<const float> rows, std::span<const float> importance,
                         const FitSettings& settings) const {
  const BlockGrid levels = grid(settings);
  const std::size_t width = importance.size(), count = rows.size() / width;
  const std::size_t size = block_in(width), blocks = (width + size - 1) / size;
  Scales fitted{std::vector<float>(count * blocks), std::vector<std::int32_t>(count * blocks),
                std::vector<float>(count)};
  AlignedFloats panel(size * kPanel);
  std::array<float, kPanel> scales{}, zero_points{}, errors{};
  for (std::size_t top = 0; top < count; top += kPanel) {
    const std::size_t lanes = std::min(kPanel, count - top);
    for (std::size_t index = 0; index < blocks; ++index) {
      const std::size_t left = index * size, depth = std::min(size, width - left);
      transpose(&rows[(top * width) + left], width, panel.data(), kPanel, lanes, depth);
      fit_blocks(panel.data(), depth, &importance[left], levels, {scales.data(), zero_points.data(), errors.data()});
      for (std::size_t lane = 0; lane < lanes; ++lane) {
        fitted.scales[((top + lane) * blocks) + index] = scales[lane];
        fitted.zero_points[((top + lane) * blocks) + index] = static_cast<std::int32_t>(zero_points[lane]);
        fitted.errors[top + lane] += errors[lane];
      }
    }
  }
  return fitted;
}

}  // namespace octile
