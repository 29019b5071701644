#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "octile/export.h"
#include "octile/tensor.h"

namespace octile {

struct Range {
  float low = 0;
  float high = 0;
  bool operator==(const Range&) const = default;
};

enum class Granularity { tensor, channel, block };
enum class QuantizerKind { activation, weight, bias };

/// How a node computes. `int8` also stands for FP8; `dynamic` is 8-bit with a range found at run time.
enum class Precision { floating, weights4, weights8, dynamic, int8, int16 };

enum class Cause {
  quantized,    ///< the target runs it so
  requested,    ///< an option or an edited plan asked for this precision
  excluded,     ///< a scope rule
  unsupported,  ///< the target has no integer form of it
  structure,    ///< a decoding tail, a mask, a residual stream, or unlike ranges joined
  isolated,     ///< no integer neighbours to fuse with
  slower,       ///< float is faster
  sensitive,    ///< it harms the outputs too much
  unmeasured,   ///< no sample reached it
  inherited,    ///< the model came quantized here
  not_float,    ///< it computes shapes, indices or constants
};

/// Real value = scale * (code - zero point), with codes in [lowest, highest].
struct Quantizer {
  QuantizerKind kind = QuantizerKind::activation;
  DataType type = DataType::uint8;
  Granularity granularity = Granularity::tensor;
  int axis = 0;        ///< of the channels or blocks
  int block_size = 0;  ///< for Granularity::block
  bool dynamic = false;
  bool symmetric = false;
  std::int32_t lowest = 0;
  std::int32_t highest = 255;
  std::vector<float> scales;              ///< row-major for blocks; empty when dynamic
  std::vector<std::int32_t> zero_points;  ///< as many as scales
  std::vector<std::size_t> sites;         ///< indices into Plan::sites
  std::vector<std::string> shared_by;     ///< the nodes that make its sites share it
};

struct Reader {
  std::string node;
  int input = 0;
  bool operator==(const Reader&) const = default;
};

/// A place in the graph: a value, as read by some of its consumers.
struct Site {
  std::string value;
  std::vector<Reader> readers;
  bool feeds_output = false;  ///< a graph output reads the quantized value too
  std::size_t quantizer = 0;
  Tensor codes;  ///< a weight's codes, one a byte, where refining chose them; otherwise the nearest are taken
};

struct Decision {
  std::string node;
  std::string op;
  bool layer = false;  ///< a convolution, matrix product, recurrent cell or embedding lookup
  Precision precision = Precision::floating;
  Cause cause = Cause::unsupported;
  std::string reason;
  std::string writes;  ///< its first output
  std::string output;  ///< where that comes out: after the activation, if one is fused into the node
};

/// x * factors[c] + offsets[c] along one axis of a value: folded into a constant, else an added Mul and Add.
struct ChannelEdit {
  std::vector<Reader> readers;  ///< who get the changed value; they all read the same one
  int axis = 0;                 ///< may be negative
  std::vector<float> factors;   ///< per channel; for a grouped convolution's weight and axis 1, over all groups
  std::vector<float> offsets;   ///< empty for none
};

/// Everything that turns a float model into its quantized form.
struct OCTILE_API Plan {
  std::string target;
  std::string model;  ///< fingerprint of the float model
  std::vector<Decision> decisions;
  std::vector<Site> sites;
  std::vector<Quantizer> quantizers;
  std::map<std::string, Range> ranges;                    ///< chosen for each activation, by value name
  std::vector<ChannelEdit> equalisation;                  ///< applied first, in order
  std::map<std::string, std::vector<float>> bias_shifts;  ///< added to each output channel, by node name
  std::vector<std::string> rewrites;                      ///< for speed, made before everything else
  bool exposes_layers = true;  ///< false for a plan of version 1, whose model kept its fused operators and odd products
  DataType float_type = DataType::float32;          ///< of what stays float
  std::vector<std::string> float32_nodes;           ///< that stay float32 beside float16
  std::map<std::string, std::string> wide_weights;  ///< why a large constant keeps more than 8 bits, by its name

  /// The quantizer that serves a tensor, or a node's output, looking past a fused activation. Null if there is none.
  const Quantizer* quantizer_at(std::string_view name) const;
  const Decision* decision_of(std::string_view node) const;
};

inline bool is_integer(Precision precision) { return precision >= Precision::dynamic; }

OCTILE_API std::string_view name_of(Granularity granularity);
OCTILE_API std::string_view name_of(QuantizerKind kind);
OCTILE_API std::string_view name_of(Precision precision);
OCTILE_API std::string_view name_of(Cause cause);

}  // namespace octile
