#pragma once

// From ranges to scales and zero points. Every scale is finite and positive.

#include <algorithm>
#include <optional>
#include <span>

#include "octile/plan.h"
#include "plan/draft.h"

namespace octile {

inline Range covering(Range a, Range b) { return {std::min(a.low, b.low), std::max(a.high, b.high)}; }

/// Where `range` lies within `bounds`, so does every value that the quantizer can give.
Quantizer activation_quantizer(const Target& target, Precision precision, Range range,
                               std::optional<Range> bounds = {});

/// The quantizer of one group of the draft's placement.
Quantizer group_quantizer(const Draft& draft, const Target& target, const Placement& placement, const Group& group);

/// The lowest and highest real values of a per-tensor quantizer.
Range span_of(const Quantizer& quantizer);

/// For the weight of an integer kernel. `input_scale` is 0 if the layer's input has no fixed scale. Otherwise the
/// weight's scales grow until the bias fits 32 bits.
Quantizer weight_quantizer(const Draft& draft, const Target& target, NodeId id, float input_scale);

}  // namespace octile
