#pragma once

// A vendor's own compiler as the check of a result. It runs in a child process, since it may crash or hang, and its
// back end's runtime.json names the script.

#include <optional>
#include <span>
#include <vector>

#include "backends/backend.h"

namespace octile {

struct Compiled {
  Compilation report;                        ///< without the figures
  std::vector<std::vector<Tensor>> outputs;  ///< of its simulator, for each sample; empty if it refused the model
};

/// Throws if an option speaks to a compiler that is not installed, or names a chip that it does not know.
void check_compiler_options(const Target& target, const Options& options, Monitor& monitor);

/// Builds the model and, where the compiler has a simulator, runs the samples. `example` sizes open dimensions. If the
/// compiler is not installed, this notes how to get it and returns nothing.
std::optional<Compiled> compile_for_check(const Graph& quantized, const Sample& example,
                                          std::span<const Sample> samples, const Build& build);

}  // namespace octile
