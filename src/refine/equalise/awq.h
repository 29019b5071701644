#pragma once

// Activation-aware weight quantization (https://arxiv.org/abs/2306.00978). It scales up the weights that meet large
// inputs, so that they are rounded more finely, and scales those inputs down to match.

#include <span>
#include <vector>

#include "format/format.h"
#include "format/weight_matrix.h"
#include "octile/plan.h"

namespace octile {

struct ScaledMatrix {
  WeightMatrix matrix;
  WeightFormat format;
};

float median(std::vector<float> values);

/// A factor for each column of weights that all read these rows. Empty unless scaling is clearly better.
std::vector<float> awq_factors(std::span<const ScaledMatrix> weights, std::span<const float> input_rows);

/// Whether one layer reads the weight, and at most one lookup before it, whose rows can be scaled back.
bool can_scale_columns(const Graph& graph, std::span<const Use> readers);

/// The edit that divides the rows which a lookup gives by the factors.
ChannelEdit lookup_edit(const Graph& graph, NodeId lookup, std::span<const float> factors);

/// The edits that divide the input of the readers by the factors: in the norm that computes it where only they read
/// that, and otherwise by a new Mul.
std::vector<ChannelEdit> input_edits(const Graph& graph, std::span<const Use> readers, std::span<const float> factors);

}  // namespace octile
