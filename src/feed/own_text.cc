#include "feed/own_text.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "feed/decoding.h"
#include "kernels/random.h"
#include "octile/error.h"

namespace octile {
namespace {

std::int64_t sampled_token(const std::vector<float>& scores, std::uint64_t seed) {
  const float top = std::ranges::max(scores);
  std::vector<double> sums(scores.size());
  std::transform_inclusive_scan(scores.begin(), scores.end(), sums.begin(), std::plus(),
                                [&](float score) { return double{std::exp(score - top)}; });
  const double drawn = static_cast<double>(scramble(seed) >> 11) * 0x1p-53 * sums.back();
  return std::min(std::ranges::upper_bound(sums, drawn) - sums.begin(), std::ssize(sums) - 1);
}

}  // namespace

OwnText::OwnText(TokenInputs of_model, const FeedContext& context, const ModelConfig& config)
    : inputs(std::move(of_model)),
      context_(context),
      beginning_(config.generation.beginning < inputs.vocabulary() ? config.generation.beginning : std::nullopt),
      length_(std::clamp(config.positions.value_or(kPassageTokens), std::int64_t{3}, kPassageTokens)) {}

std::optional<OwnText> OwnText::of(const FeedContext& context) {
  const std::optional<Decoder> decoder = Decoder::of(context.model);
  if (!decoder || !decoder->fills_its_cache() || !predicts_tokens(context.model)) return std::nullopt;
  const ModelConfig config = config_beside(context.path, context.monitor);
  try {
    TokenInputs inputs(context.model, {}, config.cache);
    if (inputs.vocabulary()) return OwnText(std::move(inputs), context, config);
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): such a model goes on without data
  }
  return std::nullopt;
}

Sample OwnText::example() const { return inputs.prompt({{std::vector<std::int64_t>(length_)}}); }

std::uint64_t OwnText::cache_bytes() const {
  std::uint64_t bytes = 0;
  for (const auto& [name, tensor] : example()) {
    Shape shape = tensor.shape();
    std::ranges::replace(shape, 0, length_);
    if (is_cache_name(name)) bytes += element_count(shape) * sizeof(float);
  }
  return bytes;
}

Tokens OwnText::opening(std::size_t passage) const {
  // Tokenizers number the common words first, after the bytes and special tokens.
  const std::int64_t vocabulary = inputs.vocabulary().value_or(1), first = vocabulary / 100;
  const auto word = [&](std::uint64_t seed) {
    return first + static_cast<std::int64_t>(scramble(~seed) % static_cast<std::uint64_t>(1 + (vocabulary / 4)));
  };
  // Some models are always given their beginning token, and others never.
  return {{passage % 2 == 0 && beginning_ ? *beginning_ : word(passage)}};
}

std::vector<Tokens> OwnText::write(const Runner& writer, std::size_t passages, std::size_t batch) const {
  const std::optional<Decoder> decoder = Decoder::of(context_.model);
  if (!decoder) return {};
  if (!inputs.takes_batches()) batch = 1;
  Stage stage(context_.monitor, "Writing text", passages * (length_ - 1), "token");
  std::vector<Tokens> written;
  while (written.size() < passages) {
    std::vector<Tokens> rows;
    while (rows.size() < std::min(batch, passages - written.size()))
      rows.push_back(opening(written.size() + rows.size()));
    Cache cache;
    for (std::int64_t position = 0; position + 1 < length_; ++position) {
      const Sample so_far = inputs.prompt(rows);
      const std::vector<Tensor> outputs = writer.run(position == 0 ? so_far : decoder->step(so_far, position, cache));
      remember(context_.model, outputs, cache);
      for (std::size_t row = 0; row < rows.size(); ++row) {
        const std::uint64_t seed = ((written.size() + row) * length_) + position;
        rows[row].ids.push_back(sampled_token(next_scores(outputs.front(), static_cast<std::int64_t>(row)), seed));
      }
      stage.advance(rows.size());
    }
    written.insert(written.end(), rows.begin(), rows.end());
  }
  return written;
}

}  // namespace octile
