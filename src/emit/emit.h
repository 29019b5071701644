#pragma once

#include <span>

#include "graph/graph.h"
#include "octile/plan.h"
#include "targets/target.h"

namespace octile {

/// Applies a plan's equalisation to the prepared float model, which computes the same afterwards.
void apply_channel_edits(Graph& graph, std::span<const ChannelEdit> edits);

/// Adds a plan's bias shifts to the layers of the equalised model.
void shift_biases(Graph& graph, const Plan& plan);

/// The first opset that has the plan's types and granularities.
std::int64_t opset_for(const Plan& plan, const Target& target);

/// Gives the nodes that stayed float, and their constants, the plan's float type.
void narrow_floats(Graph& graph, const Plan& plan, const Target& target);

/// Stores large constants once that are equal, or each other's transpose.
void share_equal_constants(Graph& graph);

/// Drops the quantizers at the model's ends, so that it takes and gives integers, and lists their scales and zero
/// points in its metadata. Returns the names of float inputs and outputs that have none.
std::vector<std::string> make_ends_integer(Graph& quantized);
/// Undoes that. Other models come back as they are.
Graph with_float_ends(Graph quantized);

}  // namespace octile
