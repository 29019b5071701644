#pragma once

// What the parts of `read_model` share.

#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "plan/read_back/read_back.h"

namespace octile {

using StoredByNode = std::unordered_map<std::string, const Decision*>;

/// The values that no input affects.
class Constants {
 public:
  Constants(const Graph& graph, const std::vector<NodeId>& order);

  bool has(ValueId id) const { return id != kNone && roots_[id] != kNone; }
  /// The constant that the value is a moved or cast form of, or else itself.
  ValueId root(ValueId id) const { return roots_[id]; }
  /// The root's contents. Undefined if they would have to be computed.
  Tensor stored(ValueId id) const { return has(id) ? tensors_[roots_[id]] : Tensor(); }

 private:
  std::vector<ValueId> roots_;
  std::vector<Tensor> tensors_;
};

/// Whether the node dequantizes the scales of blocks, as in NVFP4.
bool makes_scales(const Graph& graph, const Constants& constants, const Node& node);
/// The scales that the value holds, as floats if they are stored in 8 bits. Undefined if they are found at run time.
Tensor scales_in(const Graph& graph, const Constants& constants, ValueId id);

/// Which of a node's inputs hold some codes, their scale and their zero point. Negative for none.
struct Slots {
  int codes = -1;
  int scale = -1;
  int zero_point = -1;
};

/// An operator that reads codes, such as QLinearConv or MatMulNBits.
struct IntegerForm {
  std::vector<Slots> operands;
  Slots result;
  int bias = -1;
  bool layer = false;
  bool dynamic = false;  ///< it quantizes a float input itself
};

std::optional<IntegerForm> integer_form(const Node& node);

/// Cast, perhaps Sub, then Mul: a DequantizeLinear that is spelled out.
struct Scaling {
  std::vector<NodeId> nodes;
  std::vector<NodeId> helpers;  ///< that look up or multiply scales for it
  ValueId codes = kNone;
  ValueId scale = kNone;
  ValueId zero_point = kNone;
  int packed_bits = 0;  ///< of each code, where they are rows of a table in MatMulNBits's layout
};

std::optional<Scaling> scaling_from(const Graph& graph, const Constants& constants, NodeId cast);

/// What octile writes after a Gather from such a table.
std::optional<Scaling> unpacking_after(const Graph& graph, const Constants& constants, const StoredByNode& stored,
                                       NodeId gather);

/// One for each of `count` blocks. Each row's are packed into bytes, and codes are centred where there are none.
Tensor unpacked_zero_points(const Tensor& packed, std::int64_t code_bits, std::int64_t row_count, std::size_t count);

/// How the scales of some codes are laid out.
struct Spread {
  int axis = 0;
  int block_size = 0;
};

Quantizer quantizer_from(DataType type, const Tensor& scale, const Tensor& zero_point, Spread spread,
                         BlockScales blocks);

/// Turns the scales and zero points, which lie in that many rows.
void transpose_blocks(Quantizer& quantizer, std::int64_t row_count);

/// Without the ending that tools give to the codes of a tensor.
std::string name_before_quantizing(const std::string& name, bool ours);

/// Finds the steps and the sites, each with a quantizer of its own.
void trace_sites(const Graph& graph, const StoredByNode& stored, BlockScales blocks, Reading& reading);

/// Merges the quantizers that sites share, and names the nodes that cause it. Needs the decisions.
void join_quantizers(const Graph& graph, Reading& reading);

}  // namespace octile
