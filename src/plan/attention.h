#pragma once

#include <span>

#include "plan/choices.h"

namespace octile {

/// Makes both products of an attention integer, where the target runs them and the Softmax between as one kernel. Only
/// products that are float for their structure change.
void quantize_fused_attention(const Graph& graph, const AttentionRule& rule, std::span<const NodeId> order,
                              Choices& choices);

}  // namespace octile
