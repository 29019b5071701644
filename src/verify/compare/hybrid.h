#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "verify/compare/match.h"

namespace octile {

/// The float model, with each piece's quantized form beside it behind an If, so that one loaded model can try any set
/// of pieces. It computes as the float model does until its taps do otherwise.
struct Hybrid {
  /// A copy of a piece's end that a quantized form reads.
  struct Feed {
    ValueId value = kNone;
    std::size_t piece = 0;
  };

  Graph graph;
  std::string switches;  ///< the name of one more input: a truth value for each piece
  /// By piece: its exact and its quantized result, joined along the first axis. The model goes on with the first half.
  /// kNone for a piece that cannot run alone.
  std::vector<ValueId> pairs;
  std::vector<Feed> feeds;
};

/// Both models must have one opset. Pieces after the first `most` get no switch.
Hybrid make_hybrid(const Graph& floats, const Graph& quantized, const std::vector<MatchedPiece>& pieces,
                   std::size_t most);

}  // namespace octile
