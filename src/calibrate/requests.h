#pragma once

// Which values to tap. Each tap costs a layout change and can break a fusion.

#include <vector>

#include "calibrate/pass.h"
#include "plan/choices.h"

namespace octile {

/// What the choices' placement needs, and so what any placement with fewer integer layers does. `for_equalising` adds
/// the channels of the convolutions' outputs, which change when a residual stream is rescaled.
std::vector<TapRequest> requests_for(const Graph& graph, const Target& target, const Choices& choices, bool histograms,
                                     bool for_equalising);

/// Every float32 activation, for statistics that must serve any target.
std::vector<TapRequest> requests_for_everything(const Graph& graph);

}  // namespace octile
