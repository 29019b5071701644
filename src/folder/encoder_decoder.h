#pragma once

// An encoder and the decoder that it feeds, run together as their loader runs them.

#include <functional>
#include <memory>

#include "data/tokens/decoder.h"
#include "feed/model_config.h"
#include "folder/layout.h"
#include "runtime/session.h"

namespace octile {

/// Makes a decoder's feeds of tokens and of what the encoder gave.
class DecoderInputs {
 public:
  /// `model` must outlive it.
  DecoderInputs(const Graph& model, const ModelConfig& config);

  Sample prompt(const Tokens& tokens, const Sample& encoded) const;

  const std::optional<Decoder> decoder;

 private:
  const Graph& model_;
  TokenInputs inputs_;
};

class EncoderDecoder {
 public:
  using Loader = std::function<std::unique_ptr<Runner>(const ModelFile&)>;

  /// `layout` has an encoder, and must outlive it.
  EncoderDecoder(const FolderLayout& layout, const Loader& load, Monitor& monitor);

  const ModelConfig& config() const { return config_; }
  /// What the decoder takes from the encoder, by the decoder's names.
  Sample encode(const Sample& feed) const;
  /// The likeliest token at each step, from the start token to the one before the end. With `given`, it does the same
  /// work for those tokens instead.
  Tokens decode(const Sample& encoded, const Tokens* given = nullptr) const;
  /// After a prompt of those tokens.
  Cache cache_after(const Tokens& tokens, const Sample& encoded) const;

 private:
  std::int64_t choose(std::vector<float> scores, std::size_t position) const;

  const FolderLayout& layout_;
  Monitor& monitor_;
  ModelConfig config_;
  DecoderInputs first_inputs_;
  std::optional<DecoderInputs> next_inputs_;
  std::shared_ptr<Runner> encoder_, first_, next_;
};

/// The fewest substitutions, insertions and deletions that turn one text into the other.
std::size_t edit_distance(const std::vector<std::string>& from, const std::vector<std::string>& to);

}  // namespace octile
