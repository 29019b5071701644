#pragma once

// Parts of a network that stay float because of how they are wired. Decoding tails need no rule on most targets:
// placement makes an operator integer only on the way to an integer layer.

#include <map>
#include <span>
#include <string>

#include "plan/choices.h"

namespace octile {

/// The sum of attention scores and a mask, what makes the mask, and the Softmax: the mask's huge constant would set
/// the scale.
void spare_attention_masks(const Graph& graph, std::span<const NodeId> order, Choices& choices);

/// Sums that a layer norm reads, where a few channels are far larger than the rest. They get 16 bits on a target with
/// an integer layer norm.
void spare_residual_streams(const Graph& graph, const Target& target, std::span<const NodeId> order, Choices& choices);

/// Layers whose values become a size, as a speech model's durations do, unless that leaves no layer.
void spare_what_decides_sizes(const Graph& graph, std::span<const NodeId> order, Choices& choices);

/// Float arithmetic on positions, such as the rows and columns that a detector works out from a TopK's indices.
void spare_index_arithmetic(const Graph& graph, std::span<const NodeId> order, Choices& choices);

/// A Concat after the last layer whose inputs differ widely in range, such as boxes and scores, and what follows it.
void spare_unlike_ranges(const Graph& graph, const std::map<std::string, Range>& ranges, Choices& choices);

}  // namespace octile
