#pragma once

// Runs decoders as their users do: a prompt, and then one token at a time on the cache that the decoder itself filled.

#include <optional>
#include <span>
#include <vector>

#include "data/tokens/decoder.h"
#include "runtime/session.h"

namespace octile {

/// The decoder, if the float model's steps give what its whole prompt gives. `reference` are its outputs for `sample`.
std::optional<Decoder> stepwise_decoder(const Graph& model, const Runner& floats, const Sample& sample,
                                        std::span<const Tensor> reference);

/// Feeds the last tokens of a prompt one at a time, and joins the outputs into those of the whole prompt. Without a
/// decoder, and for any other feed, it runs the model once.
class Stepwise final : public Runner {
 public:
  /// `runner` must outlive it.
  Stepwise(const Runner& runner, std::optional<Decoder> decoder) : runner_(runner), decoder_(std::move(decoder)) {}

  std::vector<Tensor> run(const Sample& sample) const override;

 private:
  const Runner& runner_;
  std::optional<Decoder> decoder_;
};

/// The scores that a decoder's first output gives to the token after a row's last.
std::vector<float> next_scores(const Tensor& logits, std::int64_t row);

}  // namespace octile
