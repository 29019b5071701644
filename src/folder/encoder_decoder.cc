#include "folder/encoder_decoder.h"

#include <algorithm>
#include <limits>
#include <numeric>
#include <utility>

#include "base/fail.h"
#include "base/text.h"
#include "feed/decoding.h"
#include "graph/convert.h"

namespace octile {
namespace {

// Enough for half a minute of quick speech. A decoder that repeats itself on noise stops here.
constexpr std::int64_t kMostDecodedTokens = 192;

}  // namespace

DecoderInputs::DecoderInputs(const Graph& model, const ModelConfig& config)
    : decoder(Decoder::of(model)), model_(model), inputs_(model, {kEncodedInput, kEncodedMask}, config.cache) {}

Sample DecoderInputs::prompt(const Tokens& tokens, const Sample& encoded) const {
  Sample feed = inputs_.prompt({tokens});
  for (const auto& [name, tensor] : encoded) {
    if (takes_input(model_, name)) feed[name] = converted(tensor, model_.value(model_.find_value(name)).type);
  }
  return feed;
}

EncoderDecoder::EncoderDecoder(const FolderLayout& layout, const Loader& load, Monitor& monitor)
    : layout_(layout),
      monitor_(monitor),
      config_(config_beside(layout.first_decoder->path, monitor)),
      first_inputs_(layout.first_decoder->graph, config_) {
  if (!config_.generation.start) {
    fail_input("no config in '{}' gives the decoder_start_token_id. Put the model's generation_config.json there",
               utf8(layout.root));
  }
  encoder_ = load(*layout.encoder);
  next_ = first_ = load(*layout.first_decoder);
  if (layout.next_decoder == nullptr) return;
  next_inputs_.emplace(layout.next_decoder->graph, config_);
  if (layout.next_decoder != layout.first_decoder) next_ = load(*layout.next_decoder);
}

Sample EncoderDecoder::encode(const Sample& feed) const {
  const Tensor hidden = encoder_->run(feed).front();
  if (hidden.shape().size() != 3 || hidden.shape()[0] != 1)
    fail_input("'{}' gave an output of shape {}. Give it one sample at a time", layout_.encoder->label(),
               shape_text(hidden.shape()));
  const Shape positions = {1, hidden.shape()[1]};
  const auto mask = feed.find("attention_mask");
  const bool is_masked = mask != feed.end() && mask->second.shape() == positions;
  return {{kEncodedInput, hidden},
          {kEncodedMask, is_masked ? mask->second : Tensor::of(positions, std::vector<std::int64_t>(positions[1], 1))}};
}

std::int64_t EncoderDecoder::choose(std::vector<float> scores, std::size_t position) const {
  const GenerationRules& rules = config_.generation;
  if (const auto forced = rules.forced.find(position); forced != rules.forced.end()) return forced->second;
  const auto suppress = [&](const std::vector<std::int64_t>& tokens) {
    for (const std::int64_t token : tokens) {
      if (token < std::ssize(scores)) scores[token] = -std::numeric_limits<float>::infinity();
    }
  };
  suppress(rules.suppressed);
  if (position == 1 + (rules.forced.empty() ? 0 : rules.forced.rbegin()->first)) suppress(rules.suppressed_first);
  return std::ranges::max_element(scores) - scores.begin();
}

Tokens EncoderDecoder::decode(const Sample& encoded, const Tokens* given) const {
  const std::int64_t most = std::min(kMostDecodedTokens, config_.positions.value_or(kMostDecodedTokens));
  Tokens tokens{{config_.generation.start.value_or(0)}};
  Cache cache;
  for (std::int64_t length = 1; length < most; ++length) {
    monitor_.check();
    const bool steps = length > 1 && next_inputs_ && next_inputs_->decoder;
    const std::vector<Tensor> outputs =
        steps ? next_->run(next_inputs_->decoder->step(next_inputs_->prompt(tokens, encoded), length - 1, cache))
              : first_->run(first_inputs_.prompt(tokens, encoded));
    remember((steps ? layout_.next_decoder : layout_.first_decoder)->graph, outputs, cache);
    const std::int64_t token = choose(next_scores(outputs.front(), 0), tokens.ids.size());
    if (given != nullptr ? length == std::ssize(given->ids) : std::ranges::count(config_.generation.ends, token) > 0)
      break;
    tokens.ids.push_back(given != nullptr ? given->ids[length] : token);
  }
  return tokens;
}

Cache EncoderDecoder::cache_after(const Tokens& tokens, const Sample& encoded) const {
  Cache cache;
  remember(layout_.first_decoder->graph, first_->run(first_inputs_.prompt(tokens, encoded)), cache);
  return cache;
}

std::size_t edit_distance(const std::vector<std::string>& from, const std::vector<std::string>& to) {
  std::vector<std::size_t> costs(to.size() + 1);
  std::iota(costs.begin(), costs.end(), 0);
  for (const std::string& word : from) {
    std::size_t diagonal = costs[0]++;
    for (std::size_t i = 1; i <= to.size(); ++i) {
      const std::size_t replaced = diagonal + (word == to[i - 1] ? 0 : 1);
      diagonal = std::exchange(costs[i], std::min({replaced, costs[i] + 1, costs[i - 1] + 1}));
    }
  }
  return costs.back();
}

}  // namespace octile
