#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "base/release.h"
#include "graph/graph.h"
#include "octile/options.h"

namespace octile {

/// What an integer kernel does with its result.
enum class Ending {
  floating,  ///< always hands on floats
  either,    ///< takes in a quantizer that follows it, at no cost
  integer,   ///< runs in integer only if a quantizer follows it
};

/// How a target runs one operator in integer.
struct OperatorRule {
  enum class Role {
    layer,    ///< has weights; the reason to quantize at all
    compute,  ///< inputs and output have scales of their own
    shared,   ///< inputs share one scale
    pass,     ///< moves values, so inputs and outputs share one scale
  };

  Role role = Role::compute;
  Ending ending = Ending::integer;
  bool anchor = false;             ///< worth a quantized input even if no integer layer follows
  bool skip_only = false;          ///< of a residual sum, only the skip input is quantized
  bool dynamic = false;            ///< runs fast with a range found at run time
  bool two_activations = false;    ///< runs in integer without a constant operand, too
  std::size_t least_channels = 0;  ///< in and out; narrower layers are not worth it
  std::size_t least_rows = 0;      ///< of a matrix product's input, where that is fixed
  std::size_t most_taps = 0;       ///< of a kernel; 0 for any
  std::size_t least_group_inputs = 0;
  bool takes_bias = false;        ///< the Add of a bias after it runs inside it
  bool narrow_second = false;     ///< of two activations, the second has 8 bits even where the first has 16
  std::vector<double> wide_grid;  ///< the scale and zero point that a 16-bit output must have; empty for any
};

/// The attention that a target runs as one integer kernel.
struct AttentionRule {
  std::vector<std::int64_t> head_sizes;  ///< empty if it has no such kernel
  std::int64_t longest = 0;              ///< in tokens; 0 for any
  bool masks = true;
};

/// Nanoseconds on one core. Only ratios matter.
struct Cost {
  double fixed = 0;
  double per_product = 0;  ///< multiply-add
  double per_tap = 0;      ///< of a kernel, at one position
  double per_output = 0;
};

struct OperatorCosts {
  Cost floating, integer;
};

/// What the layers below the back ends may ask of a runtime. Each back end states them in its folder's runtime.json.
/// The defaults stand for hardware that octile has no back end for, whose results are simulated.
struct RuntimeFacts {
  std::string name = "other";          ///< as target files spell it
  std::string title;                   ///< as messages spell it
  bool compiles = false;               ///< its compiler places the quantizers and chooses the integer layers
  bool runs_here = false;              ///< results can be run and timed on this machine
  bool takes_any_model = false;        ///< it computes in float whatever it has no integer kernel for
  bool pads_blocks = false;            ///< a block of weights need not divide the row
  bool dynamic_lstm = false;           ///< has an integer LSTM that finds its ranges at run time
  bool qoperator = false;              ///< takes integer operators such as QLinearConv
  bool channel_activations = false;    ///< takes activations with a scale for each channel
  std::int32_t library_megabytes = 0;  ///< of memory that it takes beside the engine that calibration runs on
  float more_weight_copies = 0;        ///< likewise
  std::string oldest_release;          ///< that results can be kept to; empty if its releases are not told apart
  std::string wide_blocks_since;       ///< the release from which blocks may have 8 bits; empty for all
  std::string file_ending;             ///< of its own kind of model file, such as ".xml"; empty if it has none
  std::string file_kind;               ///< what messages call such a file
  std::string compiler_script;         ///< the resource that checks a result with the vendor's compiler; empty for none
  std::string compiler_remedy;         ///< how to get that compiler
  bool has_chips = false;              ///< that compiler can be told which chip to build for
  bool simulates = false;              ///< it can run what it built
  std::string gpu_title;               ///< of a back end that has kernels only for `gpu_operators`
  std::set<std::string, std::less<>> gpu_operators;
};

/// What a runtime accepts and fuses. docs/targets/custom.md describes the file that each is read from.
struct Target {
  struct ActivationFormat {
    DataType type = DataType::uint8;
    DataType wide_type = DataType::undefined;    ///< for 16 bits; undefined if there is none
    DataType lifted_type = DataType::undefined;  ///< replaces that where only repair asks for 16 bits
    bool symmetric = false;
    bool always_centred = false;   ///< a symmetric unsigned grid stays so for values of one sign
    bool clips_evenly = false;     ///< a percentile is of the magnitudes, on an asymmetric grid too
    bool zero_point_zero = false;  ///< the target refuses any other
    bool fp8 = false;              ///< FP8 E4M3 may be asked for
  };
  struct WeightFormat {
    DataType type = DataType::int8;
    Granularity granularity = Granularity::channel;
    std::int32_t limit = 127;  ///< largest code; 64 cannot saturate x86 kernels without VNNI
    std::int32_t depthwise_limit = 127;
    /// If set, the target's compiler rounds float weights itself, and puts a channel's largest magnitude at this code.
    float reach = 0;
    bool blocks = false;           ///< takes block-wise weight-only layers
    bool wide_blocks = true;       ///< those may have 8 bits, and not only 4
    bool int4 = false;             ///< integer layers take 4-bit weights
    bool fp4 = false;              ///< weight-only layers take NVFP4 and MXFP4
    bool e8m0_scales = false;      ///< MXFP4's scales may be stored in 8 bits
    bool dequantizes_int8 = true;  ///< has a kernel for 8-bit weights with float activations
    bool integer_lookups = false;  ///< a Gather reads only signed codes with one scale, and must write those same codes
  };
  using Operators = std::map<std::string, OperatorRule, std::less<>>;

  std::string name;
  RuntimeFacts runtime;
  ActivationFormat activations;
  WeightFormat weights;
  Mode usual_mode = Mode::automatic;              ///< what `--mode auto` means
  std::int64_t least_opset = 13, most_opset = 0;  ///< 0 for any
  bool fixed_shapes = false;
  bool half_floats = false;  ///< a fully integer target that can also compute in float16
  bool half_quantizers =
      false;                ///< Q/DQ and integer layers take float16 around them, so every scale is a float16 number
  double usual_lifted = 0;  ///< the share of multiply-adds that repair may lift unless told; 0 to go by speed
  bool integer_bias = true;
  float least_scale = 1e-30F;
  bool power_of_two = false;
  bool fully_integer = false;  ///< every operator that can be integer is, and not only those between layers
  bool mixed_widths = false;   ///< a node may read 8 bits and write 16, or the reverse
  bool absorbs_clips = false;  ///< a Relu or Clip after an integer node is dropped where its quantizer does the same
  /// The runtime rewrites by itself: it quantizes a float layer that lies between quantizers, and merges a MatMul and
  /// its bias into a float Gemm.
  bool rewrites_eagerly = false;
  bool signed_needs_one_reader = false;  ///< int8 activations fuse only where one node reads them
  bool channel_scaling_is_free = false;  ///< a per-channel Mul before a quantizer is folded into it
  Operators operators;
  AttentionRule attention;
  Operators fp8_operators;  ///< with `fp8_attention`, replaces those above for FP8
  AttentionRule fp8_attention;
  std::set<std::string, std::less<>> fused;    ///< element-wise operators that run inside the integer node before them
  std::vector<std::string> rewrites;           ///< for speed, by name
  std::vector<std::string> required_rewrites;  ///< without which its compiler leaves nodes to the CPU
  /// By operator, with "Conv.pointwise", "Conv.depthwise", "quantize", "dequantize", "relayout" and "other" beside
  /// them. A Conv's key may end in ".unaligned", for channels that miss the fast kernels. Empty if speed is not known.
  std::map<std::string, OperatorCosts, std::less<>> costs;

  /// Null if the node has no integer form.
  const OperatorRule* rule_for(const Node& node) const;
  /// Whether the node is a HardSigmoid whose integer form is an Add, with a quantizer after it that clips.
  bool runs_as_sum(const Node& node) const;
};

/// By name, with "other" among them.
const std::map<std::string, RuntimeFacts>& known_runtimes();
std::vector<std::string> builtin_targets();

/// A built-in target by name, or a target file by path.
Target load_target(const std::string& name_or_path);

/// `options.target` as the other options change it. Throws for those that it cannot honour or that do nothing there.
Target target_for(const Options& options);

/// Takes from the target what that release of its runtime lacks.
void keep_to_release(Target& target, Release release);

}  // namespace octile
