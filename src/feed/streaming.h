#pragma once

// Models that take a stream a frame at a time, and hand a state from each call to the next.

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "data/model_inputs.h"
#include "feed/context.h"

namespace octile {

/// For each input that carries a state, the number of the output that gives its next value.
using StateLinks = std::map<std::string, std::size_t>;

/// Among the inputs that the data must feed.
StateLinks state_links(const Graph& model, const ModelInputs& inputs);

struct Frame {
  Sample feed;          ///< with the states of a stream's start
  bool starts = false;  ///< a new stream
};

/// The same options, with zeros for the states.
Options with_zero_states(Options options, const StateLinks& links);

/// Runs the frames in order, and gives `count` of them, spread evenly, with the states that they met.
std::vector<Sample> with_states_fed_back(const std::function<std::optional<Frame>()>& next, std::size_t count,
                                         const StateLinks& links, const FeedContext& context);

}  // namespace octile
