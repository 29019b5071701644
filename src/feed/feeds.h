#pragma once

// Turns text and sound into the feeds that a model meets when it runs. Arrays and images pass through.

#include <vector>

#include "feed/context.h"

namespace octile {

/// Whether a decoder's feeds include single tokens on a filled cache. Only those reach the second branch of a merged
/// decoder, and give the cache's own values a range.
enum class Steps { none, some };

/// Throws for an option that has no effect on that kind of data.
Data feeds_for(const Data& data, const FeedContext& context, Steps steps);

/// The prompts, with a step after every few. A model without a cache gets none.
std::vector<Sample> with_steps(std::vector<Sample> prompts, const FeedContext& context);

/// A seeded position in the later half of a prompt, for its step.
std::int64_t position_of_step(std::int64_t length, std::uint64_t seed);

inline constexpr std::size_t kPromptsForEachStep = 4;

}  // namespace octile
