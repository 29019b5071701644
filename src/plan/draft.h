#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/monitor.h"
#include "format/format.h"
#include "octile/plan.h"
#include "plan/channel_facts.h"
#include "plan/placement.h"

namespace octile {

using Ranges = std::map<std::string, Range>;

/// The codes that were chosen for a weight. They hold only for the quantizer's scales.
struct Rounded {
  Quantizer quantizer;
  Tensor codes;                    ///< one a byte, in the shape of the first reader's constant
  std::vector<float> bias_shifts;  ///< empty for none
  std::vector<float> noise;        ///< the mean square of each output channel's error; empty if unknown
  float weight_noise = 0;          ///< the mean square of the weights' own errors
  Tensor spilled_scales, spilled_zero_points;

  /// Moves the codes, and the scales and zero points of blocks, to temporary files.
  void spill();
  /// The quantizer with its scales and zero points, wherever they were.
  Quantizer take_quantizer();
};

/// A constant that is stored once, in few bits, for all of its readers.
struct Weight {
  std::vector<Use> readers;  ///< a table comes first; a tied head may read a transposed copy of it
  /// Absent for the weight of an integer kernel, whose format and scales follow from its layer's precision and input.
  std::optional<WeightFormat> format;
  std::optional<WeightFormat> wider;  ///< what it may be raised to within the size budget
  std::vector<float> extents;         ///< without a format: the largest magnitude in each channel
  std::vector<float> factors;         ///< by which AWQ scaled the columns; only the codes hold that, not the graph
  std::vector<float> narrow_scales;   ///< for 4 bits, beside `extents`: each channel's scale of least error
  NodeId tied_head = kNone;  ///< for a table: a layer whose weight has the same rows, and whose codes it must take
  double sensitivity = 0;    ///< comparable between the weights that may be raised
  std::optional<Rounded> rounded;
};

inline constexpr int kFloatBits = 32;

/// How the file holds a large constant that nodes read as floats.
struct FloatWeight {
  std::string value;
  int bits = kFloatBits;  ///< of its integer codes: 8 or 16. Otherwise it stays float
  std::string reason;     ///< for more than 8
};

/// Everything that a plan follows from. A step of refining changes one part of it. Copies share the tensors.
struct Draft {
  Graph graph;  ///< prepared, and equalised as below
  Choices choices;
  std::vector<Weight> weights;
  std::map<NodeId, std::size_t> weight_indices;  ///< by reader
  Ranges ranges;
  AllChannelFacts channels;
  std::vector<ChannelEdit> equalisation;
  /// The values that equalising changed or added, each with the original whose range method it takes.
  std::map<std::string, std::string> equalised;
  std::vector<FloatWeight> float_weights;
  DataType float_type = DataType::float32;  ///< as in Plan
  std::vector<std::string> float32_nodes;

  void add_weight(Weight weight);
  /// Null if the node reads none.
  Weight* weight_of(NodeId id);
  const Weight* weight_of(NodeId id) const;
  /// False once its layers have turned to float.
  bool is_quantized(const Weight& weight) const {
    return choices[weight.readers.front().node]->precision != Precision::floating;
  }
};

/// The first draft: each layer's precision and each weight's format. It needs no data and reads next to no weights.
Draft choose(const Graph& graph, const Target& target, const Goal& goal, const Scopes& scopes);

/// Reads the weights that need extents and have none yet.
void measure_weights(Draft& draft, int threads, const Monitor& monitor);

/// Gives a range to each value whose range follows from a neighbour's through operators that only move or clip.
void complete_ranges(const Graph& graph, Ranges& ranges);

/// Turns to float whatever needs a range that it lacks or cannot use, and returns the placement that is left.
Placement spare_unmeasured(Draft& draft, const Target& target);

/// One for each node, in the order of execution.
std::vector<Decision> decisions_of(const Graph& graph, const Placement& placement);

struct Planned {
  Graph equalised;
  Plan plan;
};

/// Chooses every scale. The weights that have formats must have been rounded.
Planned make_plan(Draft draft, const Target& target);

}  // namespace octile
