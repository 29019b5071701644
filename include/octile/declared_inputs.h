#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "octile/control.h"
#include "octile/export.h"
#include "octile/inputs.h"
#include "octile/tensor.h"

namespace octile {

struct DeclaredInput {
  /// A size, or the name of an open one, which may be empty.
  using Size = std::variant<std::int64_t, std::string>;

  std::string name;
  DataType type = DataType::undefined;
  std::optional<std::vector<Size>> shape;  ///< unless the model leaves the rank open
};

/// The model's inputs with their types and shapes, for making feeds. Reads no weights.
OCTILE_API std::vector<DeclaredInput> declared_inputs(const ModelSource& model, const Control& control = {});

}  // namespace octile
