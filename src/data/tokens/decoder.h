#pragma once

// A model with a key-value cache, which takes a prompt and then one token at a time.

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "graph/graph.h"
#include "octile/inputs.h"

namespace octile {

/// Keys and values by what is left of their names without "past" or "present", so that one model can fill it and
/// another read it.
using Cache = Sample;

/// Empty for an input or output that is of no cache.
std::string cache_key(const std::string& name);
inline bool is_cache_name(const std::string& name) { return !cache_key(name).empty(); }

/// Stores the model's outputs that belong in the cache. An encoder's keys and values are kept from the first call.
void remember(const Graph& model, std::span<const Tensor> outputs, Cache& cache);

/// A feed for one new token. Its cache holds zeros, so it serves only for timing.
struct DecodingStep {
  Sample sample;
  int cached_tokens = 0;
};

class Decoder {
 public:
  /// Nothing for a model without a cache that can grow. The model must outlive it.
  static std::optional<Decoder> of(const Graph& model);

  const Graph& model() const { return *model_; }
  /// Whether the feed has nothing in its cache.
  bool is_prompt(const Sample& feed) const;
  /// Whether its mask, if it has one, hides no token.
  bool is_unpadded(const Sample& feed) const;
  /// The new tokens in each row of the feed.
  std::int64_t length(const Sample& feed) const;
  /// Whether the model's own outputs fill all of its cache.
  bool fills_its_cache() const;

  /// The same prompt, cut short.
  Sample start_of(const Sample& prompt, std::int64_t count) const { return slice(prompt, 0, count); }
  /// The prompt's token at `position`, with all before it in `cache`.
  Sample step(const Sample& prompt, std::int64_t position, const Cache& cache) const;
  /// The feed's last token, if there are any before it.
  std::optional<DecodingStep> step_to_time(const Sample& feed) const;

 private:
  Decoder(const Graph& model, std::string tokens, std::vector<std::string> caches)
      : model_(&model), tokens_(std::move(tokens)), caches_(std::move(caches)) {}

  std::optional<std::size_t> growing_axis(const std::string& cache, const Tensor& given) const;
  std::int64_t cached_tokens(const Sample& feed) const;
  /// The new tokens from `first` on. Any but the very first are fed to the branch that reads the cache.
  Sample slice(const Sample& feed, std::int64_t first, std::int64_t count) const;

  const Graph* model_;
  std::string tokens_;
  std::vector<std::string> caches_;
};

/// Nothing for a model that is no decoder.
inline std::optional<DecodingStep> step_to_time(const Graph& model, const Sample& feed) {
  const std::optional<Decoder> decoder = Decoder::of(model);
  return decoder ? decoder->step_to_time(feed) : std::nullopt;
}

/// Whether the output scores each row of the model's table of tokens.
bool predicts_tokens(const Graph& model);

}  // namespace octile
