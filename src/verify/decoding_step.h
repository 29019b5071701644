#pragma once

#include <optional>

#include "graph/graph.h"
#include "octile/inputs.h"

namespace octile {

/// A decoder's feed for one new token. Its cache holds zeros, so it serves only for timing.
struct DecodingStep {
  Sample sample;
  int cached_tokens = 0;
};

/// The last token of `prompt`, with all before it in the cache. Nothing for a model without a cache that can grow.
/// Inputs are told apart by the names that exporters give them.
std::optional<DecodingStep> decoding_step(const Graph& model, const Sample& prompt);

}  // namespace octile
