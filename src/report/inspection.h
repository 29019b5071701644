#pragma once

// What the text, the JSON and the drawings of an inspection share.

#include <cstddef>
#include <map>
#include <string>

#include "octile/inspect.h"

namespace octile {

struct SiteCounts {
  std::size_t sites = 0;
  std::size_t quantizers = 0;
  std::map<std::size_t, std::size_t> shared;  ///< how many quantizers serve each number of sites above one
};

SiteCounts count_sites(const Plan& plan, QuantizerKind kind);

/// "125 activation sites, 121 quantizers: 4 shared by 2 sites each, because of 4 Add nodes"
std::string explain_counts(const Plan& plan);

/// "uint8, scale 0.0235, zero point 0, range 0 to 6"
std::string describe(const Quantizer& quantizer);

}  // namespace octile
