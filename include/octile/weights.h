#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace octile {

/// The constants of a model that are stored alike, for one reason.
struct WeightGroup {
  std::string form;  ///< such as "4 bits", "8 bits", "int16" or "float32"; "small" for scales, biases and the like
  std::uint64_t bytes = 0;
  std::uint64_t weights = 0;       ///< how many numbers they hold
  std::string reason;              ///< why they take more than 8 bits; empty if they do not
  std::vector<std::string> names;  ///< of those that take more, largest first
};

}  // namespace octile
