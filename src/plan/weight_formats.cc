#include "plan/weight_formats.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <map>

#include "base/fail.h"
#include "format/standard.h"
#include "format/weight_matrix.h"
#include "graph/convert.h"
#include "graph/order.h"

namespace octile {
namespace {

constexpr std::size_t kSmallBlock = 32, kUsualBlock = 64;

/// What a target takes, beyond 8 bits for each channel.
struct BlockRules {
  bool pads = false;        ///< a block need not divide the row
  bool wide_blocks = true;  ///< 8 bits may be in blocks too
  std::size_t least = 16;
  std::size_t most = kLargestBlock;
  bool half_scales = false;  ///< a Cast may stand before the scales
  bool odd_rows = true;      ///< 4-bit codes may end a row of the stored weight in half a byte
};

BlockRules rules_of(const Target& target) {
  if (target.runtime.pads_blocks) return {.pads = true, .wide_blocks = target.weights.wide_blocks, .half_scales = true};
  // The form of explicit quantization that has no zero points is TensorRT's, with its two block sizes.
  if (target.activations.zero_point_zero) return {.wide_blocks = false, .least = 64, .most = 128, .odd_rows = false};
  return {};
}

std::size_t usual_block(const Target& target, const Goal& goal) {
  return goal.block_size.value_or(std::max(kSmallBlock, rules_of(target).least));
}

/// 0 if the target takes no block for such rows.
std::size_t block_for(const BlockRules& rules, const Goal& goal, std::size_t width, std::size_t wanted) {
  if (width < kLeastBlockedWidth) return 0;
  const std::size_t least = goal.block_size ? wanted : std::max(rules.least, rules.pads ? kSmallBlock : 0);
  for (std::size_t block = wanted; block >= least; block /= 2) {
    if (width % block == 0) return block;
  }
  return rules.pads ? least : 0;
}

WeightFormat format_for(const Graph& graph, const Target& target, const Goal& goal, std::size_t wanted, Use use,
                        const Choice& choice) {
  const std::optional<WeightMatrix> matrix = weight_matrix(graph, use);
  const Granularity plain = target.weights.granularity;
  if (!matrix) return {.granularity = choice.granularity == Granularity::tensor ? Granularity::tensor : plain};
  const BlockRules rules = rules_of(target);
  const bool symmetric = goal.symmetric_weights || target.activations.zero_point_zero;
  if (choice.granularity == Granularity::channel && choice.precision == Precision::weights4 &&
      choice.cause == Cause::requested && !rules.pads && !target.activations.zero_point_zero)
    return {symmetric ? DataType::int4 : DataType::uint4, Granularity::channel};
  if (choice.granularity.value_or(Granularity::block) != Granularity::block)
    return {.granularity = *choice.granularity};
  const bool half = rules.half_scales && !goal.float32_scales;
  if (choice.precision == Precision::weights4 && (rules.odd_rows || matrix->stored.shape().back() % 2 == 0)) {
    if (const StandardFormat* standard = standard_format(goal.weights)) {
      if (matrix->width() % standard->block == 0) return {standard->type, Granularity::block, standard->block};
    } else if (const std::size_t block = block_for(rules, goal, matrix->width(), wanted); block != 0) {
      return {symmetric ? DataType::int4 : DataType::uint4, Granularity::block, block, 0, half};
    }
  }
  // A runtime that pads blocks needs them. Elsewhere a scale for each channel is enough for 8 bits, and faster.
  const bool blocked = choice.granularity || goal.block_size || (rules.pads && plain != Granularity::tensor);
  const std::size_t block =
      block_for(rules, goal, matrix->width(), std::max(wanted, goal.block_size ? 0 : kUsualBlock));
  if (blocked && rules.wide_blocks && block != 0)
    return {symmetric ? DataType::int8 : DataType::uint8, Granularity::block, block, 0, half};
  return {.granularity = plain};
}

/// Until its format is known, a layer that only stores its weights has no reason but the override that covers it.
class FormatChooser {
 public:
  FormatChooser(Draft& draft, const Target& target, const Goal& goal, std::size_t block)
      : draft_(draft), graph_(draft.graph), choices_(draft.choices), target_(target), goal_(goal), block_(block) {}

  void choose() && {
    std::vector<NodeId> tables;
    for (const NodeId id : ordered_nodes(graph_)) {
      const std::optional<Choice>& choice = choices_[id];
      if (!choice || choice->precision == Precision::floating || choice->cause == Cause::inherited ||
          !has_weight(graph_, id))
        continue;
      const Node& node = graph_.node(id);
      if ((!goal_.weights_only() || is_integer(choice->precision)) && !choice->stores_in_blocks()) {
        add_for_kernel(id);
      } else if (node.is("Gather")) {
        tables.push_back(id);
      } else {
        add({id, 1});
        if (is_recurrent_cell(node)) add({id, 2});
      }
    }
    for (const NodeId id : tables) add_table({id, 0});
    tie_kernel_weights();
    const Choices asked = choices_;
    for (Weight& weight : weights_) {
      for (const Use use : weight.readers) explain(weight, use.node, *asked[use.node]);
      draft_.add_weight(std::move(weight));
    }
  }

 private:
  bool is_overridden(NodeId id) const { return !choices_[id]->reason.empty(); }
  WeightFormat format_of(Use use, const Choice& choice) const {
    return format_for(graph_, target_, goal_, block_, use, choice);
  }

  void add_for_kernel(NodeId id) {
    if (!is_recurrent_cell(graph_.node(id))) return draft_.add_weight({{{id, graph_.node(id).is("Gather") ? 0 : 1}}});
    const WeightFormat format{.granularity = target_.weights.granularity,
                              .limit = choices_[id]->precision == Precision::dynamic ? target_.weights.limit : 0};
    for (const int input : {1, 2}) draft_.add_weight({{{id, input}}, format});
  }

  /// A table and the heads with its rows get equal codes, which the emitter then stores once.
  void tie_kernel_weights() {
    for (Weight& weight : draft_.weights) {
      const Use reader = weight.readers.front();
      if (reader.input != 0 || !is_large_table(graph_, graph_.node(reader.node))) continue;
      const WeightMatrix table = *weight_matrix(graph_, reader);
      for (const Weight& other : draft_.weights) {
        const Use head = other.readers.front();
        const std::optional<WeightMatrix> matrix =
            head.input == 1 && !other.format ? weight_matrix(graph_, head) : std::nullopt;
        if (!matrix || !have_same_rows(table, *matrix)) continue;
        if (weight.tied_head == kNone) weight.tied_head = head.node;
        draft_.graph.value(graph_.node(head.node).input(1)).is_tied = true;
      }
    }
  }

  void add(Use use) {
    const Choice& choice = *choices_[use.node];
    Weight weight{{use}, format_of(use, choice)};
    if (weight.format->bits() == 4 && choice.cause != Cause::requested)
      weight.wider = format_of(use, {.precision = Precision::weights8, .granularity = choice.granularity});
    const Node& node = graph_.node(use.node);
    const std::optional<WeightMatrix> matrix = weight_matrix(graph_, use);
    const std::string layout =
        !matrix ? text("{} {}", node.op, node.integer("transB", 0)) : text("{}", matrix->transposed);
    const auto [found, fresh] =
        known_.try_emplace({node.input(use.input), layout + weight.format->describe()}, weights_.size());
    if (!fresh) {
      Weight& earlier = weights_[found->second];
      earlier.readers.push_back(use);
      if (!weight.wider) earlier.wider.reset();
      return;
    }
    if (matrix && use.input == 1) heads_.try_emplace(key_of(*matrix), weights_.size());
    weights_.push_back(std::move(weight));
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

  /// Joins the table to a head with the same rows, in the format of whichever of them the user overrode.
  bool tie(Use use, const WeightMatrix& table) {
    const auto found = heads_.find(key_of(table));
    if (found == heads_.end()) return false;
    Weight& head = weights_[found->second];
    const WeightMatrix matrix = *weight_matrix(graph_, head.readers.front());
    const bool asked = is_overridden(use.node);
    const WeightFormat format = asked ? format_of(use, *choices_[use.node]) : *head.format;
    const bool fixed = std::ranges::any_of(head.readers, [&](Use reader) { return is_overridden(reader.node); });
    if (format.granularity == Granularity::tensor && matrix.transposed) return false;
    if ((fixed && format != head.format) || !have_same_rows(table, matrix)) return false;
    head.readers.insert(head.readers.begin(), use);
    head.format = format;
    if (asked) head.wider.reset();
    return true;
  }

  void add_table(Use use) {
    if (tie(use, *weight_matrix(graph_, use))) return;
    const Node& gather = graph_.node(use.node);
    const bool small = !is_large_table(graph_, gather);
    const bool kept = std::ranges::any_of(graph_.value(gather.input(0)).uses(), [&](Use other) {
      return choices_[other.node].value_or(Choice{}).precision == Precision::floating &&
             !graph_.node(other.node).is("Shape");
    });
    if (goal_.quantize_all || is_overridden(use.node) || !(small || kept)) return add(use);
    choices_[use.node] = {Precision::floating, Cause::structure,
                          small ? "a table too small to gain from fewer bits"
                                : "a float node reads the same table, so a copy would add size"};
  }

  void explain(const Weight& weight, NodeId reader, const Choice& asked) {
    const bool budgeted = budgeted_size(graph_, weight) > 0;
    std::string reason = weight.format->describe();
    if (budgeted && weight.readers.front().input == 0) reason += ", stored once for the table and the head";
    if (!asked.reason.empty()) {
      reason += ", " + asked.reason;
    } else if (goal_.usual == Precision::weights4 && weight.format->bits() == 8) {
      reason += !weight_matrix(graph_, weight.readers.front()) ? text(": {} has no 4-bit kernel for it", target_.name)
                : budgeted                                     ? ": 4-bit blocks do not suit its rows"
                                                               : ", as a table's errors reach every layer";
    }
    choices_[reader] = {precision_of(*weight.format), asked.reason.empty() ? Cause::quantized : Cause::requested,
                        std::move(reason)};
  }

  Draft& draft_;
  const Graph& graph_;
  Choices& choices_;
  const Target& target_;
  const Goal& goal_;
  std::size_t block_;
  std::vector<Weight> weights_;
  std::map<std::pair<ValueId, std::string>, std::size_t> known_;  // weights, by constant and form
  std::map<MatrixKey, std::size_t> heads_;
};

}  // namespace

WeightFormat stored_format(const Graph& graph, const Target& target, const Goal& goal, Use use, const Choice& choice) {
  return format_for(graph, target, goal, usual_block(target, goal), use, choice);
}

void add_weights(Draft& draft, const Target& target, const Goal& goal) {
  const BlockRules rules = rules_of(target);
  if (goal.symmetric_weights && target.activations.zero_point_zero)
    fail_input("--symmetric-weights has no effect: the weights of '{}' are so already. Leave it out", target.name);
  if (goal.float32_scales && !rules.half_scales)
    fail_input("--float32-scales has no effect: the scales of '{}' are so already. Leave it out", target.name);
  std::size_t block = usual_block(target, goal);
  if (block < rules.least || block > rules.most)
    fail_input("'{}' takes blocks of {} or {}, not --block-size {}", target.name, rules.least, rules.most, block);
  // Larger blocks need fewer scales.
  for (const Choices asked = draft.choices;; block *= 2) {
    FormatChooser(draft, target, goal, block).choose();
    if (!goal.max_bits || average_bits(draft) <= *goal.max_bits) break;
    if (goal.block_size || block >= rules.most) {
      fail_limit("--max-bits {} cannot be met: the weights take {:.2f} bits with their scales. Raise it{}",
                 *goal.max_bits, std::ceil(100 * average_bits(draft)) / 100,
                 goal.block_size ? ", or --block-size" : "");
    }
    draft = {.graph = std::move(draft.graph), .choices = asked};
  }
  const auto blocked = [](const Weight& weight) {
    return weight.format && (weight.format->granularity == Granularity::block || weight.format->bits() == 4);
  };
  if ((goal.block_size || goal.symmetric_weights || goal.float32_scales) &&
      std::ranges::none_of(draft.weights, blocked)) {
    fail_input(
        "{} has no effect: '{}' stores none of this model's weights in blocks. See why with --dry-run, without it",
        goal.block_size          ? "--block-size"
        : goal.symmetric_weights ? "--symmetric-weights"
                                 : "--float32-scales",
        target.name);
  }
}

std::size_t budgeted_size(const Graph& graph, const Weight& weight) {
  const std::optional<WeightMatrix> matrix = weight_matrix(graph, weight.readers.front());
  return weight.format && matrix && weight.readers.back().input == 1 ? matrix->stored.size() : 0;
}

double stored_bits(const Graph& graph, const Weight& weight, const WeightFormat& format) {
  const WeightMatrix matrix = *weight_matrix(graph, weight.readers.front());
  return format.stored_bits(matrix.rows(), matrix.width());
}

double average_bits(const Draft& draft) {
  double bits = 0, count = 0;
  for (const Weight& weight : draft.weights) {
    const std::size_t size = budgeted_size(draft.graph, weight);
    if (size > 0) bits += stored_bits(draft.graph, weight, *weight.format);
    count += static_cast<double>(size);
  }
  return count > 0 ? bits / count : 0;
}

}  // namespace octile
