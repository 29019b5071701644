#include "plan/weight_formats.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <map>

#include "base/fail.h"
#include "graph/convert.h"
#include "graph/layers.h"
#include "graph/order.h"

namespace octile {
namespace {

// Smaller tables, such as positions and token types, save nothing and are added to every token.
constexpr std::size_t kLeastTableSize = 1 << 16, kLeastTableRows = 1024;
constexpr std::size_t kLeastWidth = 16, kSmallBlock = 32, kUsualBlock = 64, kLargestBlock = 256;

/// What a target takes, beyond 8 bits for each channel.
struct BlockRules {
  bool pads = false;        ///< a block need not divide the row
  bool wide_blocks = true;  ///< 8 bits may be in blocks too
  std::size_t least = 16;
  std::size_t most = kLargestBlock;
};

BlockRules rules_of(const Target& target) {
  if (target.runtime.pads_blocks) return {.pads = true};
  // The form of explicit quantization that has no zero points is TensorRT's, with its two block sizes.
  if (target.activations.zero_point_zero) return {.wide_blocks = false, .least = 64, .most = 128};
  return {};
}

/// What the user asked of one layer.
struct Request {
  std::optional<Precision> precision;
  std::optional<Granularity> granularity;
  std::string reason;
};

double stored_bits(const WeightMatrix& matrix, const StorageFormat& format) {
  const bool blocked = format.granularity == Granularity::block;
  const std::size_t block = blocked ? format.block : matrix.width(), blocks = (matrix.width() + block - 1) / block;
  const std::size_t zero_points = format.symmetric ? 0 : ((blocks * format.bits) + 7) / 8 * 8;
  const std::size_t scales = format.granularity == Granularity::tensor ? 0 : blocks * 32;
  return static_cast<double>(matrix.rows() * ((blocks * block * format.bits) + scales + zero_points));
}

std::string describe(const StorageFormat& format) {
  if (format.granularity == Granularity::block) return text("{} bits in blocks of {}", format.bits, format.block);
  return format.granularity == Granularity::channel ? "8 bits for each channel" : "8 bits with one scale";
}

Precision precision_of(const StorageFormat& format) {
  return format.bits == 4 ? Precision::weights4 : Precision::weights8;
}

class FormatChooser {
 public:
  FormatChooser(const Graph& graph, const Target& target, const Options& options, std::size_t block)
      : graph_(graph), target_(target), options_(options), rules_(rules_of(target)), block_(block) {}

  WeightChoices choose(const Scopes& scopes) && {
    const std::vector<NodeId> order = ordered_nodes(graph_);
    result_.choices.resize(graph_.node_limit());
    requests_.resize(graph_.node_limit());
    for (const Scopes::Overridden& overridden : scopes.overrides) note_override(overridden, order);
    std::vector<Use> tables;
    for (const NodeId id : order) {
      const Node& node = graph_.node(id);
      result_.choices[id] = why_float(id, scopes);
      if (result_.choices[id]) continue;
      if (node.is("Gather")) {
        tables.push_back({id, 0});
      } else {
        add({id, 1});
        if (is_recurrent_cell(node)) add({id, 2});
      }
    }
    for (const Use table : tables) add_table(table);
    for (const StoredWeight& weight : result_.weights) explain(weight);
    return std::move(result_);
  }

 private:
  /// The node's weight can be stored in integers.
  bool has_weight(NodeId id) const {
    const Node& node = graph_.node(id);
    return is_embedding(graph_, node) || layer_of(graph_, id) ||
           (is_recurrent_cell(node) && has_plain_cell_weights(graph_, node));
  }

  void note_override(const Scopes::Overridden& overridden, const std::vector<NodeId>& order) {
    const Override& settings = overridden.settings;
    if (settings.precision && is_integer(*settings.precision)) {
      fail_input("--override {}: --mode {} quantizes no activations. Use precision=float, weights8 or weights4",
                 settings.nodes, name_of(options_.mode));
    }
    bool applied = false;
    for (const NodeId id : order) {
      if (!overridden.covers(graph_.node(id)) || !has_weight(id)) continue;
      Request request{settings.precision ? settings.precision : requests_[id].precision,
                      settings.granularity ? settings.granularity : requests_[id].granularity,
                      "set by --override " + settings.nodes};
      const StorageFormat format = format_for({id, graph_.node(id).is("Gather") ? 0 : 1}, request);
      const bool met = request.precision.value_or(precision_of(format)) == precision_of(format) &&
                       request.granularity.value_or(format.granularity) == format.granularity;
      if (!met && request.precision != Precision::floating) continue;
      requests_[id] = std::move(request);
      applied = true;
    }
    if (!applied) {
      fail_input("--override {} has no effect: {} stores none of those nodes' weights so. See what is possible with {}",
                 settings.nodes, target_.name, "--dry-run");
    }
  }

  bool is_requested(NodeId id) const { return !requests_[id].reason.empty(); }

  std::optional<Choice> why_float(NodeId id, const Scopes& scopes) const {
    const Node& node = graph_.node(id);
    const auto stays = [](Cause cause, std::string why) { return Choice{Precision::floating, cause, std::move(why)}; };
    if (node.op == "MatMulNBits") {
      return Choice{node.integer("bits", 4) == 8 ? Precision::weights8 : Precision::weights4, Cause::inherited,
                    "the model came with it quantized"};
    }
    const bool layer = counts_as_layer(graph_, node);
    if (const Node* maker = graph_.producer(node.input(1));
        layer && maker != nullptr && maker->op == "DequantizeLinear")
      return Choice{Precision::weights8, Cause::inherited, "the model came with it quantized"};
    if (std::string why = scopes.exclusion_of(node); !why.empty()) return stays(Cause::excluded, std::move(why));
    if (!layer) return stays(Cause::unsupported, "this mode changes only the weights of layers");
    if (!has_weight(id)) return stays(Cause::unsupported, "it has no constant float32 weight of the usual rank");
    if (requests_[id].precision == Precision::floating) return stays(Cause::requested, requests_[id].reason);
    const std::optional<WeightMatrix> matrix = weight_matrix(graph_, {id, 1});
    if (matrix && matrix->width() < kLeastWidth && !options_.quantize_all && !is_requested(id))
      return stays(Cause::structure, "too few inputs to gain from fewer bits");
    return std::nullopt;
  }

  /// 0 if the target takes no block for such rows.
  std::size_t block_for(std::size_t width, std::size_t wanted) const {
    if (width < kLeastWidth) return 0;
    const std::size_t least = options_.block_size ? wanted : std::max(rules_.least, rules_.pads ? kSmallBlock : 0);
    for (std::size_t block = wanted; block >= least; block /= 2) {
      if (width % block == 0) return block;
    }
    return rules_.pads ? least : 0;
  }

  StorageFormat format_for(Use use, const Request& request) const {
    const std::optional<WeightMatrix> matrix = weight_matrix(graph_, use);
    const Granularity plain = target_.weights.granularity;
    if (!matrix) return {.granularity = request.granularity == Granularity::tensor ? Granularity::tensor : plain};
    if (request.granularity.value_or(Granularity::block) != Granularity::block)
      return {.granularity = *request.granularity};
    const bool symmetric = options_.symmetric_weights || target_.activations.zero_point_zero;
    const bool narrow = request.precision ? request.precision == Precision::weights4
                                          : options_.mode == Mode::weights4 && use.input == 1;
    if (const std::size_t block = block_for(matrix->width(), block_); narrow && block != 0)
      return {4, Granularity::block, block, symmetric};
    // ONNX Runtime's kernel needs blocks. Elsewhere a scale for each channel is enough for 8 bits, and faster.
    const bool blocked = request.granularity || options_.block_size || (rules_.pads && plain != Granularity::tensor);
    const std::size_t block = block_for(matrix->width(), std::max(block_, options_.block_size ? 0 : kUsualBlock));
    if (blocked && rules_.wide_blocks && block != 0) return {8, Granularity::block, block, symmetric};
    return {.granularity = plain};
  }

  void add(Use use) {
    const Request& request = requests_[use.node];
    StoredWeight weight{{use}, weight_matrix(graph_, use), format_for(use, request)};
    weight.budgeted = weight.matrix && use.input == 1;
    if (weight.format.bits == 4 && !request.precision)
      weight.wider = format_for(use, {Precision::weights8, request.granularity});
    const Node& node = graph_.node(use.node);
    const std::string layout =
        !weight.matrix ? text("{} {}", node.op, node.integer("transB", 0)) : text("{}", weight.matrix->transposed);
    const auto [found, fresh] =
        known_.try_emplace({node.input(use.input), layout + describe(weight.format)}, result_.weights.size());
    if (!fresh) {
      StoredWeight& earlier = result_.weights[found->second];
      earlier.readers.push_back(use);
      if (!weight.wider) earlier.wider.reset();
      return;
    }
    if (weight.budgeted) heads_.try_emplace(key_of(*weight.matrix), result_.weights.size());
    result_.weights.push_back(std::move(weight));
  }

  using MatrixKey = std::pair<std::size_t, std::vector<float>>;
  static MatrixKey key_of(const WeightMatrix& matrix) {
    constexpr std::size_t kLeading = 8;
    std::vector<float> leading(std::min(kLeading, matrix.width()));
    for (std::size_t i = 0; i < leading.size(); ++i) {
      const std::size_t at = matrix.transposed ? i * matrix.rows() : i;
      std::memcpy(&leading[i], &matrix.stored.bytes()[at * sizeof(float)], sizeof(float));
      if (std::isnan(leading[i])) leading[i] = 0;
    }
    release_mapped(matrix.stored);
    return {matrix.rows(), std::move(leading)};
  }

  /// Joins the table to a head with the same rows, in the format of whichever of them the user spoke for.
  bool tie(Use use, const WeightMatrix& table) {
    const auto found = heads_.find(key_of(table));
    if (found == heads_.end()) return false;
    StoredWeight& head = result_.weights[found->second];
    const bool asked = is_requested(use.node);
    const StorageFormat format = asked ? format_for(use, requests_[use.node]) : head.format;
    const bool fixed = std::ranges::any_of(head.readers, [&](Use reader) { return is_requested(reader.node); });
    if (format.granularity == Granularity::tensor && head.matrix->transposed) return false;
    if ((fixed && format != head.format) || !have_same_rows(table, *head.matrix)) return false;
    head.readers.insert(head.readers.begin(), use);
    head.matrix = table;
    head.format = format;
    if (asked) head.wider.reset();
    return true;
  }

  void add_table(Use use) {
    const WeightMatrix table = *weight_matrix(graph_, use);
    if (tie(use, table)) return;
    const bool forced = options_.quantize_all || is_requested(use.node);
    const bool small = table.stored.size() < kLeastTableSize || table.rows() < kLeastTableRows;
    const bool kept = std::ranges::any_of(graph_.value(graph_.node(use.node).input(0)).uses(), [&](Use other) {
      return result_.choices[other.node].has_value() && !graph_.node(other.node).is("Shape");
    });
    if (forced || !(small || kept)) return add(use);
    result_.choices[use.node] = {Precision::floating, Cause::structure,
                                 small ? "a table too small to gain from fewer bits"
                                       : "a float node reads the same table, so a copy would add size"};
  }

  void explain(const StoredWeight& weight) {
    for (const Use use : weight.readers) {
      std::string reason = describe(weight.format);
      if (weight.budgeted && weight.readers.front().input == 0) reason += ", stored once for the table and the head";
      if (is_requested(use.node)) {
        reason += ", " + requests_[use.node].reason;
      } else if (options_.mode == Mode::weights4 && weight.format.bits == 8) {
        reason += !weight.matrix    ? text(": {} has no 4-bit kernel for it", target_.name)
                  : weight.budgeted ? ": 4-bit blocks do not suit its rows"
                                    : ", as a table's errors reach every layer";
      }
      result_.choices[use.node] = {precision_of(weight.format),
                                   is_requested(use.node) ? Cause::requested : Cause::quantized, std::move(reason)};
    }
  }

  const Graph& graph_;
  const Target& target_;
  const Options& options_;
  BlockRules rules_;
  std::size_t block_;
  std::vector<Request> requests_;                                 // by node
  std::map<std::pair<ValueId, std::string>, std::size_t> known_;  // weights, by constant and form
  std::map<MatrixKey, std::size_t> heads_;
  WeightChoices result_;
};

void check_block_options(const Target& target, const Options& options) {
  const BlockRules rules = rules_of(target);
  if (options.symmetric_weights && target.activations.zero_point_zero)
    fail_input("--symmetric-weights has no effect: the weights of '{}' are so already. Leave it out", target.name);
  const auto block = static_cast<std::size_t>(options.block_size.value_or(static_cast<int>(rules.least)));
  if (block < rules.least || block > rules.most)
    fail_input("'{}' takes blocks of {} or {}, not --block-size {}", target.name, rules.least, rules.most, block);
}

}  // namespace

WeightChoices choose_weights(const Graph& graph, const Target& target, const Options& options, const Scopes& scopes,
                             bool guided) {
  check_block_options(target, options);
  const BlockRules rules = rules_of(target);
  std::size_t block = options.block_size ? static_cast<std::size_t>(*options.block_size)
                                         : std::max(guided ? kUsualBlock : kSmallBlock, rules.least);
  WeightChoices chosen = FormatChooser(graph, target, options, block).choose(scopes);
  while (options.max_bits && average_bits(chosen.weights) > *options.max_bits) {
    if (options.block_size || block >= rules.most) {
      fail_limit("--max-bits {} cannot be met: the weights take {:.2f} bits with their scales. Raise it{}",
                 *options.max_bits, std::ceil(100 * average_bits(chosen.weights)) / 100,
                 options.block_size ? ", or --block-size" : "");
    }
    chosen = FormatChooser(graph, target, options, block *= 2).choose(scopes);
  }
  const auto blocked = [](const StoredWeight& weight) { return weight.format.granularity == Granularity::block; };
  if ((options.block_size || options.symmetric_weights) && std::ranges::none_of(chosen.weights, blocked)) {
    fail_input(
        "{} has no effect: '{}' stores none of this model's weights in blocks. See why with --dry-run, without it",
        options.block_size ? "--block-size" : "--symmetric-weights", target.name);
  }
  return chosen;
}

double average_bits(std::span<const StoredWeight> weights) {
  double bits = 0, count = 0;
  for (const StoredWeight& weight : weights) {
    if (!weight.budgeted) continue;
    bits += stored_bits(*weight.matrix, weight.format);
    count += static_cast<double>(weight.matrix->stored.size());
  }
  return count > 0 ? bits / count : 0;
}

std::vector<std::size_t> spend_bits(WeightChoices& chosen, std::span<const double> harms, double max_bits) {
  std::vector<std::size_t> order, raised;
  std::vector<double> costs(chosen.weights.size());
  double spare = 0;
  for (std::size_t i = 0; i < chosen.weights.size(); ++i) {
    const StoredWeight& weight = chosen.weights[i];
    if (!weight.budgeted) continue;
    const double bits = stored_bits(*weight.matrix, weight.format);
    spare += (max_bits * static_cast<double>(weight.matrix->stored.size())) - bits;
    if (!weight.wider || !(harms[i] > 0)) continue;
    costs[i] = std::max(stored_bits(*weight.matrix, *weight.wider) - bits, 1.0);
    order.push_back(i);
  }
  std::ranges::stable_sort(order, std::greater(), [&](std::size_t i) { return harms[i] / costs[i]; });
  for (const std::size_t i : order) {
    if (costs[i] > spare) continue;
    spare -= costs[i];
    StoredWeight& weight = chosen.weights[i];
    weight.format = *weight.wider;
    raised.push_back(i);
    for (const Use use : weight.readers) {
      chosen.choices[use.node] = {Precision::weights8, Cause::sensitive,
                                  describe(weight.format) + ": among those that lose most at 4 bits, for their size"};
    }
  }
  return raised;
}

bool is_recurrent_cell(const Node& node) { return node.is("LSTM") || node.is("GRU") || node.is("RNN"); }

bool has_plain_cell_weights(const Graph& graph, const Node& cell) {
  return std::ranges::all_of(std::array{cell.input(1), cell.input(2)}, [&](ValueId id) {
    const Tensor* weight = graph.constant(id);
    return weight != nullptr && weight->type() == DataType::float32 && weight->shape().size() == 3 &&
           weight->size() > 0;
  });
}

std::vector<Decision> decisions_of(const Graph& graph, const Choices& choices) {
  std::vector<Decision> decisions;
  for (const NodeId id : ordered_nodes(graph)) {
    const Node& node = graph.node(id);
    const Choice choice = choices[id].value_or(Choice{});
    const std::string output = node.output() == kNone ? "" : graph.value(node.output()).name();
    decisions.push_back({node.name(), node.op, counts_as_layer(graph, node) || choice.cause == Cause::inherited,
                         choice.precision, choice.cause, choice.reason, output, output});
  }
  return decisions;
}

}  // namespace octile
