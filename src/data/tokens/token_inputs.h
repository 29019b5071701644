#pragma once

// The inputs of a model that reads text, told apart by the names that exporters give them.

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "data/model_inputs.h"

namespace octile {

struct Tokens {
  std::vector<std::int64_t> ids;
  std::vector<std::int64_t> types;  ///< which text of a pair each belongs to; empty for all 0
};

/// What a model's config says of its cache. 0 where it is silent.
struct CacheSizes {
  std::int64_t heads = 0, head_size = 0;
};

/// Null if the model takes no token ids.
const FedInput* find_token_input(const std::vector<const FedInput*>& inputs);

/// The rows of the smallest table that the input indexes, directly or after a few changes of shape or type.
std::optional<std::int64_t> rows_indexed_by(const Graph& model, const std::string& input);

/// The shape of a cache of no tokens, for one row. Nothing if neither the graph nor `sizes` tells its open sizes.
std::optional<Shape> empty_cache_shape(const Graph& model, const FedInput& cache, CacheSizes sizes = {});

class TokenInputs {
 public:
  /// The caller adds the inputs that are `given`. Throws if the model takes no tokens, or more than text determines.
  TokenInputs(const Graph& model, const std::set<std::string>& given, CacheSizes sizes = {});

  const std::string& name() const { return inputs_[tokens_].name; }
  /// Where the model's shape allows only one.
  std::optional<std::int64_t> fixed_length() const;
  bool takes_batches() const;
  /// The rows of its table of tokens, if that was found.
  std::optional<std::int64_t> vocabulary() const { return vocabulary_; }

  /// A feed with masks, positions and an empty cache. The rows have one length. Throws if a token is not in the table.
  Sample prompt(const std::vector<Tokens>& rows) const;

 private:
  std::string label_;
  std::vector<FedInput> inputs_;
  std::size_t tokens_ = 0;
  std::optional<std::int64_t> vocabulary_;
  std::map<std::string, Shape> empty_caches_;
};

}  // namespace octile
