#pragma once

// The account of a model's weights, as text and as JSON.

#include <nlohmann/json.hpp>
#include <span>
#include <string>

#include "octile/weights.h"

namespace octile {

/// Such as "11.2 MB in 8 bits, 40 kB in float32, 52 kB in scales and small constants".
std::string weights_line(std::span<const WeightGroup> account);
/// With its reason and its first names, if it has those.
std::string describe(const WeightGroup& group);
nlohmann::ordered_json weights_json(std::span<const WeightGroup> account);

}  // namespace octile
