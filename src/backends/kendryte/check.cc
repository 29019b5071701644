// What a chip cannot take, found before any time goes into calibration.

#include <algorithm>

#include "backends/kendryte/steps.h"
#include "base/fail.h"
#include "base/text.h"
#include "graph/layers.h"
#include "graph/order.h"

namespace octile {
namespace kendryte {
namespace {

// The operators that the ONNX importers of nncase 1.9 and 2.11 know, each with a space on both sides.
constexpr std::string_view kOnBothChips =
    " Abs Acos Acosh Add And ArgMax ArgMin Asin Asinh AveragePool BatchNormalization Cast Ceil Celu Clip Concat Conv"
    " ConvTranspose Cos Cosh CumSum DepthToSpace Div Dropout Elu Equal Erf Exp Expand Flatten Floor Gather"
    " GatherElements GatherND Gemm GlobalAveragePool GlobalMaxPool Greater GreaterOrEqual HardSigmoid HardSwish Hardmax"
    " Identity InstanceNormalization LRN LSTM LeakyRelu Less LessOrEqual Log LogSoftmax LpNormalization MatMul Max"
    " MaxPool Min Mul Neg Not OneHot PRelu Pad Pow RandomNormal RandomNormalLike RandomUniform RandomUniformLike"
    " ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum"
    " ReduceSumSquare Relu Reshape Resize ReverseSequence Round Selu Sigmoid Sign Sin Sinh Slice Softmax Softplus"
    " Softsign SpaceToDepth Split Sqrt Squeeze Sub Sum Tanh Tile TopK Transpose Trilu Unsqueeze Upsample Where ";
constexpr std::string_view kOnK210 = " Compress GRU LayerNormalization RoiAlign ThresholdedRelu ";
constexpr std::string_view kOnK230 = " Einsum Mod Or ScatterND ";

bool is_supported(const std::string& chip, const Node& node) {
  const std::string word = " " + node.op + " ";
  const auto in = [&](std::string_view list) { return list.find(word) != std::string_view::npos; };
  return node.domain.empty() && (in(kOnBothChips) || in(chip == "k210" ? kOnK210 : kOnK230) || is_expanded(chip, node));
}

void check_operators(const std::string& chip, const Graph& graph) {
  const std::vector<bool> foldable = foldable_nodes(graph);
  std::map<std::string, std::vector<std::string>> refused;
  for (const NodeId id : ordered_nodes(graph)) {
    const Node& node = graph.node(id);
    if (node.block() != kMainBlock || foldable[static_cast<std::size_t>(id)]) continue;
    if (node.is("QuantizeLinear")) {
      fail_input("node '{}' quantizes already, and nncase discards such scales. Give the float model", node.name());
    }
    if (node.frozen && counts_as_layer(graph, node)) {
      fail_input("node '{}' is excluded, but for the {} nncase decides what is quantized. Drop the exclusion",
                 node.name(), chip);
    }
    if (!is_supported(chip, node)) refused[node.op].push_back(node.name());
  }
  if (refused.empty()) return;
  std::vector<std::string> kinds;
  kinds.reserve(refused.size());
  for (const auto& [op, names] : refused) kinds.push_back(text("{} ({})", op, listed(names)));
  fail_input("the {} cannot run {}. Replace those nodes, or cut the model before them and run the rest in your program",
             chip, joined(kinds));
}

}  // namespace

void check_graph(const std::string& chip, const Graph& graph) {
  check_operators(chip, graph);
  for (const ValueId id : graph.inputs()) {
    const Value& input = graph.value(id);
    if (input.uses().empty()) {
      fail_input("nothing reads input '{}', and nncase would drop it. Remove it from the model", input.name());
    }
  }
  if (chip == "k210") check_kpu_memory(graph);
}

void check_switches(const std::string& chip, const NncaseSwitches& switches) {
  for (const auto& [name, type] :
       {std::pair{"quant_type", switches.quant_type}, {"w_quant_type", switches.w_quant_type}}) {
    if (type == "uint8" || type == "int8" || (type == "int16" && chip == "k230")) continue;
    fail_input("{} '{}' is not for the {}. Use uint8{}", name, type, chip,
               chip == "k230" ? ", int8 or int16" : " or int8");
  }
  if (switches.quant_type == "int16" && switches.w_quant_type == "int16") {
    fail_input("the k230 takes 16 bits for activations or for weights, not for both");
  }
  if (switches.dump_dir.empty() && (switches.dump_ir || switches.dump_asm || switches.dump_quant_error)) {
    fail_input("dump_ir, dump_asm and dump_quant_error need a dump_dir");
  }
}

}  // namespace kendryte

void check_kendryte(const std::string& chip, const Graph& prepared, const Options& options,
                    const std::stop_token& stop) {
  const Nncase nncase = find_nncase(chip, options, stop);
  if (options.activations == Activations::fp8 || (options.activations == Activations::int16 && chip == "k210")) {
    fail_input("the {} has no such activations. Leave --activations out", chip);
  }
  kendryte::check_graph(chip, prepared);
  kendryte::baking_for(prepared, options, {});
  nncase_version(nncase);
}

}  // namespace octile
