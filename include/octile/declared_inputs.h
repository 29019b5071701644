#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "octile/control.h"
#include "octile/export.h"
#include "octile/inputs.h"
#include "octile/tensor.h"

namespace octile {

class TokenInputs;

struct DeclaredInput {
  /// A size, or the name of an open one, which may be empty.
  using Size = std::variant<std::int64_t, std::string>;

  std::string name;
  DataType type = DataType::undefined;
  std::optional<std::vector<Size>> shape;  ///< unless the model leaves the rank open
};

/// The model's inputs with their types and shapes, for making feeds. Reads no weights.
OCTILE_API std::vector<DeclaredInput> declared_inputs(const ModelSource& model, const Control& control = {});

/// Makes feeds of token ids, with the masks, positions and empty caches that a model takes.
class OCTILE_API TokenFeeder {
 public:
  /// The caller adds the inputs that are `given`. Throws if the model takes no tokens, or more than text determines.
  TokenFeeder(const ModelSource& model, const std::vector<std::string>& given, const Control& control = {});

  /// Of the input that takes the tokens.
  const std::string& name() const;
  /// Where the model's shape allows only one. Fewer tokens are repeated to fill it, and masked.
  std::optional<std::int64_t> fixed_length() const;
  /// Throws if a token is not in the model's table.
  Sample feed(const std::vector<std::int64_t>& ids) const;

 private:
  std::shared_ptr<const TokenInputs> inputs_;
};

}  // namespace octile
