#pragma once

// Tensors whose channels must stay in step, such as all those from one pointwise convolution to the next.

#include <map>
#include <string_view>
#include <vector>

#include "rewrite/rewriting.h"

namespace octile {

struct ChannelSet {
  std::size_t channels = 0;
  std::vector<ValueId> values;
  std::vector<NodeId> writers;   ///< convolutions that make one of the values from all channels of their input
  std::vector<NodeId> readers;   ///< convolutions that mix all channels of one of them
  std::vector<NodeId> inner;     ///< nodes that treat each channel by itself, depthwise convolutions among them
  std::vector<ValueId> entries;  ///< the values that something else makes
  std::vector<Use> exits;        ///< reads by anything else
  bool has_output = false;       ///< of the model, or of a body
};

/// The set that the value is in. Its `channel_count` must not be 0.
ChannelSet channel_set(const Rewriting& model, ValueId start);

/// A new order for a set's channels.
struct ChannelOrder {
  std::vector<std::size_t> from;  ///< for each new channel, the old one that it copies
  std::vector<bool> filler;       ///< for each new channel, whether readers must ignore it

  static ChannelOrder unchanged(std::size_t channels);
  bool is_unchanged() const;
  /// Adds fillers up to a multiple of `step`. They copy real channels, so that no range or scale changes.
  void pad_to(std::size_t step);
};

/// Moves the set's nodes on to new values in that order, edits their constants to suit, and gives the new value for
/// each old one. The caller must produce the new values of entries, and the old values that exits still read.
std::map<ValueId, ValueId> reorder(Rewriting& model, const ChannelSet& set, const ChannelOrder& order,
                                   std::string_view suffix);

}  // namespace octile
