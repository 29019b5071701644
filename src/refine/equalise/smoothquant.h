#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "refine/measure/channel_facts.h"
#include "refine/refine.h"

namespace octile {

struct Equalised {
  Draft draft;
  AllChannelFacts channels;
  std::size_t streams = 0;
  /// The values whose contents changed or are new, each with the one whose range method it takes.
  std::map<std::string, std::string> changed;
};

/// Evens out the channels' ranges wherever a model of the noise expects a gain: across layers, and in layer norms with
/// a shift as well (the SmoothQuant family). The changed values get min-max ranges, which follow from their channels'.
/// `of_part` are the same facts over only some of the samples.
Equalised equalise(const Draft& draft, const AllChannelFacts& channels, const AllChannelFacts& of_part,
                   const RefineSettings& settings, const Monitor& monitor);

}  // namespace octile
