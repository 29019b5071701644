#pragma once

// A kmodel's inputs, from settings in nncase's own terms.

#include <vector>

#include "backends/kendryte/compile.h"
#include "octile/nncase.h"

namespace octile::kendryte {

/// The kmodel's inputs, and how they become the model's.
struct Entrance {
  std::vector<KmodelInput> inputs;
  std::optional<NncasePreprocess> preprocess;
  ImageSize model_size;
};

/// Throws if the settings do not fit the model.
Entrance entrance_for(const Graph& graph, const NncaseOptions& nncase);
/// Throws if the settings do not fit the chip. Sets how the entrance resizes, which depends on the chip.
KendryteExtras extras_for(const std::string& chip, const NncaseOptions& nncase, Entrance& entrance);
/// The float model's feeds, made of the kmodel's. `pixels` and `entrance` must outlive them.
Data float_feeds(const Data& pixels, const Entrance& entrance, Layout layout);

}  // namespace octile::kendryte
