#pragma once

// Calibration text that a decoder writes itself. It is the same on every run.

#include <cstdint>
#include <optional>

#include "feed/context.h"
#include "feed/model_config.h"

namespace octile {

class OwnText {
 public:
  static constexpr std::int64_t kPassageTokens = 128;

  /// Nothing unless the model scores tokens, has a cache, and takes nothing that text does not determine.
  static std::optional<OwnText> of(const FeedContext& context);

  /// A prompt as long as a passage.
  Sample example() const;
  /// That the caches of one passage take.
  std::uint64_t cache_bytes() const;
  /// Samples each token from the writer's own distribution, for `batch` passages side by side.
  std::vector<Tokens> write(const Runner& writer, std::size_t passages, std::size_t batch) const;

  const TokenInputs inputs;

 private:
  OwnText(TokenInputs of_model, const FeedContext& context, const ModelConfig& config);

  Tokens opening(std::size_t passage) const;

  const FeedContext& context_;
  std::optional<std::int64_t> beginning_;
  std::int64_t length_;
};

}  // namespace octile
