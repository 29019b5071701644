#pragma once

// What a quantized model holds, whichever tool made it.

#include <cstddef>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "octile/control.h"
#include "octile/export.h"
#include "octile/inputs.h"
#include "octile/plan.h"
#include "octile/weights.h"

namespace octile {

struct Finding {
  std::string rule;  ///< one word, such as "zero_point"
  std::string node;
  std::string message;
};

struct RuleCheck {
  std::string target;
  std::vector<Finding> violations;  ///< the target would refuse the model, or compute wrongly
  std::vector<Finding> unfused;     ///< it would run these in float
};

struct InspectOptions {
  std::string at;                        ///< only what concerns this tensor or node
  std::optional<std::size_t> quantizer;  ///< only this one, by its number
  std::string target;                    ///< whose rules to check: a built-in name, or the path of a target file
};

struct Inspection {
  std::string model;
  InspectOptions options;
  Plan plan;                            ///< of the whole model; its target is empty if another tool made it
  std::vector<std::size_t> quantizers;  ///< those asked for, as indices into the plan's
  std::vector<std::size_t> decisions;   ///< likewise
  std::vector<std::string> site_nodes;  ///< by site: its QuantizeLinear, or else the node that names its scale
  std::optional<RuleCheck> rules;
  std::vector<WeightGroup> weights;  ///< where the model's bytes go, most first
};

/// Reads the graph and runs nothing. Throws for a name or a number that the model lacks.
OCTILE_API Inspection inspect(const ModelSource& model, const InspectOptions& options = {},
                              const Control& control = {});

OCTILE_API std::string to_text(const Inspection& inspection);
OCTILE_API std::string to_json(const Inspection& inspection);

enum class DrawingFormat { dot, svg };

struct DrawOptions {
  std::string around;        ///< a node or tensor; empty for the whole model
  std::optional<int> depth;  ///< how many links from it; 3 unless given
};

OCTILE_API std::string draw(const ModelSource& model, DrawingFormat format, const DrawOptions& options = {},
                            const Control& control = {});

/// Atomic. The ending, .dot or .svg, picks the format.
OCTILE_API void draw(const ModelSource& model, const std::filesystem::path& path, const DrawOptions& options = {},
                     const Control& control = {});

}  // namespace octile
