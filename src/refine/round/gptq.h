#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <stop_token>
#include <vector>

#include "format/format.h"
#include "format/nearest.h"
#include "refine/measure/hessian.h"

namespace octile {

struct GptqResult {
  std::vector<std::int8_t> codes;  ///< in rows; unsigned codes above 127 wrap
  std::vector<float> bias_shifts;  ///< for each row: what cancels the mean error
  std::vector<float> noise;        ///< for each row: the variance of the error that is left in its output
  Scales fitted;                   ///< where the rounding chose them; without errors
};

enum class MeanError {
  to_bias,     ///< the caller adds `bias_shifts`, so only the error's variance counts
  rounded_off  ///< the layer gets no bias, so the rounding keeps the mean error small too
};

/// GPTQ (https://arxiv.org/abs/2210.17323): each column passes its error on to those not yet rounded.
/// `rows` are as `to_rows` gives them. `input_noise` is the variance that quantizing adds to each input.
/// Runs on one thread, and gives the same bits on every run.
GptqResult round_by_gptq(const Layer& layer, std::span<const float> rows, const Grid& grid, const Hessian& hessian,
                         float input_noise, const std::stop_token& stop = {},
                         MeanError mean_error = MeanError::to_bias);

/// The same for a product without a bias, which also chooses each block's scale when it comes to that block. The
/// Hessian's own blocks must start at multiples of `block`.
GptqResult fit_by_gptq(const Layer& layer, std::span<const float> rows, const BlockGrid& grid, std::size_t block,
                       const Hessian& hessian, const std::stop_token& stop = {}, DataType type = DataType::int8);

}  // namespace octile
