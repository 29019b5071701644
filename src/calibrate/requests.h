#pragma once

// Which values to tap. Each tap costs a layout change and can break a fusion.

#include <vector>

#include "calibrate/pass.h"
#include "plan/choices.h"

namespace octile {

/// Adds the channels of the convolutions' outputs, which change when a residual stream is rescaled.
void add_channels_for_equalising(const Graph& graph, std::vector<TapRequest>& requests);

/// Adds the channels of the images that Slices read, since a rewrite makes a convolution read those itself.
void add_image_channels(const Graph& graph, std::vector<TapRequest>& requests);

/// What the choices' placement needs, and so what any placement with fewer integer layers does.
std::vector<TapRequest> requests_for(const Graph& graph, const Target& target, const Choices& choices, bool histograms,
                                     bool for_equalising);

/// Every float32 activation, for statistics that must serve any target.
std::vector<TapRequest> requests_for_everything(const Graph& graph);

}  // namespace octile
