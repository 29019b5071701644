#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "octile/control.h"
#include "octile/export.h"
#include "octile/inputs.h"
#include "octile/options.h"

namespace octile {

// The library has a private type of this name, and the linker must tell the two apart.
inline namespace signature {
struct ModelInput {
  std::string name;
  std::optional<std::size_t> rank;  ///< unless the model leaves it open
};
}  // namespace signature

/// What each sample must hold, in the model's order: its inputs, but for those that `options.input` makes constant.
OCTILE_API std::vector<ModelInput> inputs_to_feed(const ModelSource& model, const Options& options = {},
                                                  const Control& control = {});

}  // namespace octile
