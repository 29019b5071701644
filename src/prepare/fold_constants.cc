#include <algorithm>
#include <set>
#include <unordered_map>
#include <unordered_set>

#include "base/hash.h"
#include "graph/convert.h"
#include "graph/layers.h"
#include "graph/order.h"
#include "io/inference.h"
#include "prepare/edits.h"
#include "prepare/evaluate.h"
#include "prepare/rewrites.h"

namespace octile {
namespace {

// A round ends where a shape depends on what a session computes. What is left after the last one still runs.
constexpr int kMostRounds = 32;
constexpr int kMostRetries = 256;              // sessions for single nodes, after one for many has failed
constexpr double kMostAddedElements = 16384;   // that a node may make beyond those that it reads
constexpr double kBatchElements = 32'000'000;  // that one session makes

/// As a double, which a hostile shape cannot overflow.
std::optional<double> elements_in(const Value& value) {
  const std::optional<Shape> shape = value.fixed_shape();
  if (!shape) return std::nullopt;
  double count = 1;
  for (const std::int64_t size : *shape) count *= static_cast<double>(size);
  return count;
}

/// Some runtimes crash on it, even in a branch that no input takes.
bool may_divide_by_zero(const Graph& graph, const Node& node) {
  if ((!node.is("Div") && !node.is("Mod")) || node.input(1) == kNone) return false;
  if (is_float(graph.value(node.input(1)).type)) return false;
  const Tensor* divisor = graph.constant(node.input(1));
  return divisor == nullptr || std::ranges::count(to_integers(*divisor), 0) > 0;
}

class Folder {
 public:
  Folder(Graph& graph, const SessionSettings& settings, Monitor& monitor)
      : graph_(graph),
        settings_(settings),
        monitor_(monitor),
        model_outputs_(graph.outputs().begin(), graph.outputs().end()) {}

  /// Whether a session computed something, which may let the next round know more shapes.
  bool round() {
    Inference inference(graph_);
    progressed_ = false;
    for (const NodeId id : ordered_nodes(graph_)) {
      monitor_.check();
      visit(id, inference);
    }
    run_batch();
    return progressed_;
  }

 private:
  void visit(NodeId id, Inference& inference) {
    const Node& node = graph_.node(id);
    const bool inner = std::ranges::none_of(node.outputs(), [&](ValueId out) { return model_outputs_.contains(out); });
    // These two only say where a weight is stored, so that they go even when frozen.
    if (inner && node.is("Constant") && replace(id, constant_node_value(node))) return;
    if (const Tensor* input = graph_.constant(node.input(0)); inner && input != nullptr && node.is("Identity")) {
      if (node.output() != kNone && !graph_.value(node.output()).is_output()) {
        graph_.replace_uses(node.output(), node.input(0));  // so that a shared weight is still stored once
      }
      if (replace(id, *input)) return;
    }
    inference.infer(id);
    if (!inner || node.frozen || !node.domain.empty() || node.output() == kNone) return;
    if (replace(id, inference.known_value(node.output())) || replace(id, evaluate_natively(graph_, node))) return;
    if (suits_a_session(id)) add_to_batch(id);
  }

  bool replace(NodeId id, Tensor result) {
    const Node& node = graph_.node(id);
    if (!result.defined() || node.outputs().size() != 1 || node.output() == kNone) return false;
    const ValueId output = node.output();
    const std::vector<ValueId> inputs = node.inputs();
    graph_.remove_node(id);
    graph_.set_constant(output, std::move(result));
    for (const ValueId input : inputs) {
      if (input != kNone && !is_needed(graph_, input)) graph_.value(input).constant = {};
    }
    return true;
  }

  bool suits_a_session(NodeId id) const {
    const Node& node = graph_.node(id);
    const auto available = [&](ValueId in) { return in == kNone || graph_.constant(in) || pending_.contains(in); };
    if (node.inputs().empty() || !std::ranges::all_of(node.inputs(), available) || failed_.contains(id)) return false;
    if (node.op.ends_with("uantizeLinear") || is_random(graph_, node) || !node.bodies().empty()) return false;
    if (may_divide_by_zero(graph_, node)) return false;
    const std::optional<double> made = elements_made(node);
    return made && *made <= elements_read(node) + kMostAddedElements && *made <= budget_;
  }

  double elements_read(const Node& node) const {
    double count = 0;
    for (const ValueId input : std::set(node.inputs().begin(), node.inputs().end())) {
      if (input != kNone) count += elements_in(graph_.value(input)).value_or(0);
    }
    return count;
  }

  /// At most. Nothing if there is no telling, or if an output is not a numeric tensor.
  std::optional<double> elements_made(const Node& node) const {
    const bool selects = node.is("NonZero") || node.is("Compress") || node.is("Unique") || node.is("Slice");
    double count = 0;
    for (const ValueId id : node.outputs()) {
      if (id == kNone) continue;
      const std::optional<double> elements = elements_in(graph_.value(id));
      if (bits_of(graph_.value(id).type) < 8 || (!elements && !selects)) return std::nullopt;
      count += elements ? *elements : elements_read(node);
    }
    return count;
  }

  void add_to_batch(NodeId id) {
    const Node& node = graph_.node(id);
    const double elements = elements_made(node).value_or(0);
    batch_.push_back(id);
    pending_.insert(node.outputs().begin(), node.outputs().end());
    budget_ -= elements;
    batch_elements_ += elements;
    if (batch_elements_ > kBatchElements) run_batch();
  }

  void run_batch() {
    if (batch_.empty()) return;
    if (fold_in_session(graph_, batch_, settings_)) {
      progressed_ = true;
    } else {
      for (const NodeId id : batch_) retry_alone(id);
    }
    batch_.clear();
    pending_.clear();
    batch_elements_ = 0;
  }

  void retry_alone(NodeId id) {
    const auto ready = [&](ValueId input) { return input == kNone || graph_.constant(input) != nullptr; };
    if (std::ranges::all_of(graph_.node(id).inputs(), ready) && retries_++ < kMostRetries &&
        fold_in_session(graph_, std::span(&id, 1), settings_)) {
      progressed_ = true;
    } else {
      failed_.insert(id);
    }
  }

  Graph& graph_;
  const SessionSettings& settings_;
  Monitor& monitor_;
  std::unordered_set<ValueId> model_outputs_, pending_;
  std::unordered_set<NodeId> failed_;
  std::vector<NodeId> batch_;
  double batch_elements_ = 0;
  // Elements that sessions may make in all: small steps could otherwise double a tensor again and again.
  double budget_ = 4 * kBatchElements + 4 * static_cast<double>(graph_.facts.stored_bytes);
  int retries_ = 0;
  bool progressed_ = false;
};

/// Two branches that cut one weight alike would otherwise each store their own copy. Layers keep theirs, since a weight
/// that several share is rounded less well.
void merge_equal_results(Graph& graph, const std::vector<ValueId>& computed) {
  constexpr std::size_t kLeastBytes = 4096;
  std::unordered_map<std::uint64_t, ValueId> firsts;
  for (const ValueId id : computed) {
    const Value& value = graph.value(id);
    const auto is_layer = [&](Use use) { return layer_of(graph, use.node) || graph.node(use.node).frozen; };
    if (value.constant.bytes().size() < kLeastBytes || value.is_output() || std::ranges::any_of(value.uses(), is_layer))
      continue;
    const ValueId first = firsts.try_emplace(hash_bytes(value.constant.bytes().first(kLeastBytes)), id).first->second;
    const Tensor& kept = graph.value(first).constant;
    if (first == id || kept.type() != value.constant.type() || kept.shape() != value.constant.shape() ||
        !std::ranges::equal(kept.bytes(), value.constant.bytes()))
      continue;
    graph.replace_uses(id, first);
    graph.value(id).constant = {};
  }
}

}  // namespace

void fold_constants(Graph& graph, const SessionSettings& settings, Monitor& monitor) {
  std::vector<ValueId> computed;
  for (ValueId id = 0; id < static_cast<ValueId>(graph.value_limit()); ++id) {
    if (graph.producer(id) != nullptr && !graph.producer(id)->is("Constant")) computed.push_back(id);
  }
  Folder folder(graph, settings, monitor);
  for (int round = 0; round < kMostRounds; ++round) {
    const bool progressed = folder.round();
    remove_unused(graph);
    if (!progressed) break;
  }
  merge_equal_results(graph, computed);
}

}  // namespace octile
