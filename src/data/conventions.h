#pragma once

// What exporters' names tell about a model's inputs.

#include <algorithm>
#include <initializer_list>
#include <string>
#include <string_view>

#include "base/text.h"
#include "data/model_inputs.h"
#include "graph/convert.h"

namespace octile {

inline bool mentions(const std::string& name, std::initializer_list<std::string_view> words) {
  const std::string lower = lower_case(name);
  return std::ranges::any_of(words, [&](std::string_view word) { return lower.find(word) != std::string::npos; });
}

/// A decoder's cache of earlier tokens.
inline bool is_past(const FedInput& input) { return mentions(input.name, {"past", "cache"}) && is_float(input.type); }

/// What a recurrent model carries from one step to the next.
inline bool is_state(const FedInput& input) {
  const std::string name = lower_case(input.name);
  return (mentions(name, {"state"}) && !mentions(name, {"hidden_states"})) || name == "h" || name == "c" ||
         name == "h0" || name == "c0";
}

/// Whether the input only describes or continues another, and so may well be the same in every sample.
inline bool is_auxiliary(const FedInput& input) {
  return is_past(input) || is_state(input) || mentions(input.name, {"mask", "type", "segment", "position", "padding"});
}

}  // namespace octile
