#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "octile/control.h"
#include "octile/export.h"
#include "octile/task.h"
#include "octile/timing.h"
#include "octile/weights.h"

namespace octile {

/// How close one output of the result is to the float model's.
struct OutputFidelity {
  std::string name;
  double sqnr_db = 0;  ///< 100 means unchanged
  double cosine = 0;
  std::string worst_part;  ///< of a concatenated output; empty for others
  double worst_part_db = 0;
  std::optional<double> top1_agreement;  ///< share of rows with the same largest entry, for class or token scores
  std::optional<double> kl_divergence;   ///< nats a token, for token scores
  bool compared = true;   ///< false if its values could not be compared, and the figures above are then NaN
  bool is_signal = true;  ///< false for labels, indices, selected boxes and caches, whose SQNR says little
};

struct Verification {
  std::string runtime;  ///< with its version
  std::size_t samples = 0;
  bool held_out = false;   ///< the samples steered no refinement
  bool synthetic = false;  ///< there was no data, so they are random
  std::vector<OutputFidelity> outputs;
  double sqnr_db = 0;              ///< of the worst output, taken whole; NaN if none was compared
  std::optional<double> float_ms;  ///< absent where the runtime's timing says nothing about the target
  std::optional<double> quantized_ms;
  std::optional<std::size_t> integer_layers_run;  ///< as the runtime itself reports them
  std::optional<TaskFigure> task;                 ///< how well the answers agree with the float model's
  std::optional<Timing> timing;                   ///< how the two times above were taken

  /// Over the float model as the runtime loads it by default.
  std::optional<double> speedup() const {
    return float_ms && quantized_ms ? std::optional(*float_ms / *quantized_ms) : std::nullopt;
  }
  std::optional<double> speedup_over_float32() const {
    return timing && timing->float32_ms && quantized_ms ? std::optional(*timing->float32_ms / *quantized_ms)
                                                        : speedup();
  }
};

struct LayerCounts {
  std::size_t integer = 0;
  std::size_t weights_only = 0;
  std::size_t floating = 0;
};

struct RefinementOutcome {
  std::string name;
  bool kept = false;
  std::string detail;
};

struct LayerHarm {
  std::string node;
  double sqnr_db = 0;  ///< of the outputs, with this layer alone quantized
};

/// A result that the run could have given, for weighing speed against fidelity.
struct Candidate {
  std::string name;
  std::string flags;  ///< that give it; empty for the result itself
  double speedup = 0;
  double sqnr_db = 0;
  std::optional<TaskFigure> task;
};

/// The oldest version of the target's runtime that loads a result.
struct RuntimeNeed {
  std::string runtime;  ///< such as "ONNX Runtime"
  std::string version;  ///< such as "1.17"
  std::string reason;   ///< what in the result needs it; empty if octile knows no older version
};

/// The multiply-adds that one kind of kernel computes.
struct WidthShare {
  std::string width;    ///< "int8", "fp8", "int16" or "float"
  int weight_bits = 0;  ///< of integer or FP8 weights; 0 in float, however the weights are stored
  double share = 0;     ///< from 0 to 1
};

/// What the vendor's own compiler made of a result. No device is involved.
struct Compilation {
  std::string compiler;  ///< with its version
  std::string chip;
  std::string refusal;                 ///< in the compiler's words; empty if it built the result
  std::vector<std::string> on_cpu;     ///< the nodes that it left to the CPU
  std::size_t samples = 0;             ///< that its simulator ran
  std::optional<double> simulated_db;  ///< of the worst output there
  std::optional<double> expected_db;   ///< the same in octile's own check, on the same samples
};

struct Report {
  std::string model;
  std::string target;
  std::string mode;
  std::string effort;
  std::string method;
  std::size_t samples = 0;
  std::optional<std::size_t> samples_available;
  std::uint64_t float_bytes = 0;
  std::uint64_t bytes = 0;
  LayerCounts layers;
  std::optional<Verification> verification;
  std::vector<RefinementOutcome> refinements;
  std::vector<LayerHarm> worst_layers;  ///< among those still quantized, the most sensitive first
  std::vector<std::string> notes;
  std::vector<std::string> warnings;
  std::vector<StageTime> stages;
  double seconds = 0;
  std::uint64_t peak_memory = 0;  ///< bytes, of the whole process
  std::vector<Candidate> candidates;
  std::vector<WeightGroup> weights;        ///< where the result's bytes go, most first; empty for a compiled model
  std::optional<RuntimeNeed> needs;        ///< absent where octile does not know the runtime's versions
  std::vector<WidthShare> widths;          ///< most first; empty for a model with no multiply-adds
  std::optional<Compilation> compilation;  ///< absent unless the target has a compiler and that is installed
};

OCTILE_API std::string to_text(const Report& report);
OCTILE_API std::string to_json(const Report& report);

/// What a run would do, found without data.
struct Preview {
  struct Rule {
    std::string rule;
    std::vector<std::string> nodes;
  };
  struct Node {
    std::string name;
    std::string op;
    std::string precision;
    std::string reason;
  };
  std::string target;
  std::vector<Rule> rules;
  std::vector<Node> nodes;
  LayerCounts layers;
  std::uint64_t memory_needed = 0;
  std::uint64_t memory_allowed = 0;
  bool shapes_known = true;  ///< if not, the estimate takes 1 for each open dimension
};

OCTILE_API std::string to_text(const Preview& preview);
OCTILE_API std::string to_json(const Preview& preview);

}  // namespace octile
