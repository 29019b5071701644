#pragma once

// From any quantized model back to its sites, quantizers and decisions.

#include <cstddef>
#include <limits>
#include <vector>

#include "graph/graph.h"
#include "octile/plan.h"

namespace octile {

/// For an index that points nowhere.
inline constexpr std::size_t kNoIndex = std::numeric_limits<std::size_t>::max();

/// Where a value comes from, looking through the nodes that only quantize, dequantize or rescale.
struct Trace {
  ValueId source = kNone;       ///< an input, or the output of a step; kNone for a constant
  std::size_t step = kNoIndex;  ///< that writes the source
  std::size_t site = kNoIndex;  ///< the last one on the way
  std::size_t grid = kNoIndex;  ///< that site, or one whose values were only moved since
  bool codes = false;           ///< still integers
};

/// A node that computes, as opposed to one that quantizes, dequantizes, rescales or makes a constant.
struct Step {
  NodeId node = kNone;
  std::vector<int> data;             ///< the inputs that carry its numbers; a layer's weight is the second
  std::vector<Trace> inputs;         ///< one for each of the node's
  std::vector<std::size_t> results;  ///< the sites on its outputs
  std::size_t host = kNoIndex;       ///< the integer step that it is fused into
  std::size_t last = kNoIndex;       ///< the step that ends what is fused into it, or itself
};

/// Where the model keeps a site.
struct SiteParts {
  NodeId node = kNone;  ///< its QuantizeLinear, or else the node that names its scale
  Tensor codes;         ///< undefined unless stored as integers
  Tensor scale;         ///< undefined if computed at run time
  ValueId scale_id = kNone;
  bool has_zero_point = false;
};

/// A plan, and how it lies in the graph that it was read from.
struct Reading {
  Plan plan;                     ///< its target is empty for another tool's model
  std::vector<Step> steps;       ///< in order of execution; the first decisions are theirs, one each
  std::vector<SiteParts> parts;  ///< by site
  std::vector<Trace> traces;     ///< by value id
  std::vector<ValueId> shown;    ///< by value id: whose name users know it by, such as the output that it becomes
};

enum class BlockScales { copy, skip };

/// Linear, and reads no weights. Run `infer_shapes` first, so that nodes that compute no floats are told apart.
/// Decisions beyond the steps are of nodes that octile dropped, such as a Relu that a quantizer stands in for.
Reading read_model(const Graph& quantized, BlockScales blocks = BlockScales::copy);

inline Plan read_back(const Graph& quantized) { return read_model(quantized).plan; }

}  // namespace octile
