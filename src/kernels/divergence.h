#pragma once

#include <span>

namespace octile {

/// How the softmax of some measured logits differs from that of the reference's.
struct Divergence {
  double nats = 0;  ///< Kullback-Leibler, from the reference; infinite if either holds a NaN
  /// A logit less this is its log-probability.
  double reference_norm = 0, measured_norm = 0;
};

/// The spans have one size, which is not 0.
Divergence softmax_divergence(std::span<const float> reference, std::span<const float> measured);

}  // namespace octile
