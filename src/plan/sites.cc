#include "plan/sites.h"

#include <algorithm>
#include <limits>
#include <numeric>

#include "graph/elementwise.h"
#include "graph/layers.h"
#include "graph/operators.h"

namespace octile {
namespace {

using Role = OperatorRule::Role;
constexpr std::size_t kNoSite = std::numeric_limits<std::size_t>::max();

class SiteFinder {
 public:
  SiteFinder(const Graph& graph, const Target& target, Placement& placement)
      : graph_(graph),
        target_(target),
        placement_(placement),
        sites_(placement.sites),
        sites_of_(graph.value_limit()),
        read_sites_(graph.node_limit()),
        depths_(graph.node_limit()),
        bounds_(graph.value_limit()) {}

  void run() {
    for (const NodeId id : placement_.order) {
      note_depth(id);
      if (rule_of(id) == nullptr) continue;
      for (const int input : quantized_inputs(id)) read_sites_[id].push_back(add_reader(id, input));
      note_bounds(id);
    }
    for (const NodeId id : placement_.order) {
      if (rule_of(id) != nullptr) add_produced_sites(id);
    }
    leaders_.resize(sites_.size());
    std::iota(leaders_.begin(), leaders_.end(), 0);
    handed_on_.resize(sites_.size());
    for (const NodeId id : placement_.order) {
      if (rule_of(id) != nullptr) share_around(id);
    }
    gather_groups();
  }

 private:
  /// Null unless the node is integer in its own right.
  const OperatorRule* rule_of(NodeId id) const {
    return placement_.nodes[id].takes_quantizers() && placement_.hosts[id] == kNone ? target_.rule_for(graph_.node(id))
                                                                                    : nullptr;
  }

  NodeId writer_of(ValueId value) const { return placement_.writer_of(graph_.value(value)); }

  bool passes(NodeId id) const { return rule_of(id)->role == Role::pass && only_moves_values(graph_, graph_.node(id)); }

  void note_depth(NodeId id) {
    for (const ValueId input : graph_.node(id).inputs()) {
      if (graph_.producer(input) != nullptr)
        depths_[id] = std::max(depths_[id], depths_[graph_.value(input).producer()] + 1);
    }
  }

  std::vector<int> quantized_inputs(NodeId id) const {
    const Node& node = graph_.node(id);
    std::vector<int> inputs = data_inputs(node);
    std::erase_if(inputs, [&](int index) { return graph_.value(node.input(index)).is_constant(); });
    if (!rule_of(id)->skip_only || inputs.size() != 2) return inputs;
    // The sum is fused into the layer that ends the longer branch.
    const auto claim = [&](int index) {
      const NodeId writer = writer_of(node.input(index));
      const bool fuses = writer != kNone && rule_of(writer) != nullptr && rule_of(writer)->role == Role::layer &&
                         graph_.sole_reader(node.input(index)) == id;
      return fuses ? depths_[writer] : -1;
    };
    if (std::max(claim(0), claim(1)) < 0) return inputs;
    return {claim(0) >= claim(1) ? 1 : 0};
  }

  bool same_format(Precision a, Precision b) const {
    return a == b || (target_.mixed_widths && a != Precision::dynamic && b != Precision::dynamic);
  }

  /// A quantizer fuses only within a block, so readers in another get a site of their own.
  std::size_t find_or_add(ValueId value, BlockId block, Precision precision) {
    for (const std::size_t index : sites_of_[value]) {
      if (blocks_[index] != block || !same_format(sites_[index].precision, precision)) continue;
      sites_[index].precision = std::max(sites_[index].precision, precision);
      return index;
    }
    sites_.push_back({.value = value, .precision = precision});
    blocks_.push_back(block);
    return sites_of_[value].emplace_back(sites_.size() - 1);
  }

  std::size_t add_reader(NodeId id, int input) {
    const Precision own = placement_.nodes[id].precision;
    const Precision precision = input == 1 && rule_of(id)->narrow_second ? std::min(own, Precision::int8) : own;
    const std::size_t index = find_or_add(graph_.node(id).input(input), graph_.node(id).block(), precision);
    sites_[index].readers.push_back({id, input});
    return index;
  }

  std::vector<ValueId> results_of(NodeId id) const {
    std::vector<ValueId> results = graph_.node(id).outputs();
    results[0] = placement_.exits[id];
    std::erase(results, kNone);
    return results;
  }

  void add_produced_sites(NodeId id) {
    const Precision precision = placement_.nodes[id].precision;
    const Ending ending = rule_of(id)->ending;
    if (precision == Precision::dynamic || ending == Ending::floating) return;
    const BlockId block = graph_.node(id).block();
    for (const ValueId result : results_of(id)) {
      const bool wanted = std::ranges::any_of(sites_of_[result], [&](std::size_t index) {
        return blocks_[index] == block && same_format(sites_[index].precision, precision);
      });
      if (graph_.value(result).uses().empty() && !graph_.value(result).is_output()) continue;
      if (ending == Ending::either && (!wanted || graph_.value(result).is_output())) continue;
      PlacedSite& site = sites_[find_or_add(result, block, precision)];
      site.produced = true;
      site.has_fixed_grid = precision == Precision::int16 && !rule_of(id)->wide_grid.empty();
      site.readers = graph_.value(result).uses();
    }
  }

  /// Tracks which clip, if any, each value's quantizer stands in for.
  void note_bounds(NodeId id) {
    if (!target_.absorbs_clips) return;
    const Node& node = graph_.node(id);
    std::optional<Range> bounds;
    for (ValueId at = placement_.exits[id]; at != node.output(); at = graph_.producer(at)->input(0)) {
      const std::optional<Range> clip = clip_bounds(graph_, *graph_.producer(at));
      if (!clip) break;  // the Add of a bias
      bounds = bounds ? Range{std::max(bounds->low, clip->low), std::min(bounds->high, clip->high)} : *clip;
    }
    if (!bounds && only_moves_values(graph_, node) && same_bounds(node)) bounds = bounds_[node.input(0)];
    for (const ValueId result : results_of(id)) bounds_[result] = bounds;
  }

  bool same_bounds(const Node& node) const {
    return std::ranges::all_of(data_inputs(node),
                               [&](int index) { return bounds_[node.input(index)] == bounds_[node.input(0)]; });
  }

  std::size_t leader_of(std::size_t index) {
    while (leaders_[index] != index) index = leaders_[index] = leaders_[leaders_[index]];
    return index;
  }

  void share(std::size_t a, std::size_t b, NodeId because) {
    if (leader_of(a) == leader_of(b)) return;
    leaders_[leader_of(a)] = leader_of(b);
    links_.emplace_back(a, because);
  }

  std::size_t produced_site(ValueId value) const {
    const auto found =
        std::ranges::find_if(sites_of_[value], [&](std::size_t index) { return sites_[index].produced; });
    return found == sites_of_[value].end() ? kNoSite : *found;
  }

  void share_around(NodeId id) {
    const Node& node = graph_.node(id);
    const std::vector<std::size_t>& inputs = read_sites_[id];
    if (rule_of(id)->role == Role::shared || passes(id)) {
      for (const std::size_t input : inputs) share(input, inputs.front(), id);
    }
    if (!passes(id) && !node.is("Concat")) return;
    for (const ValueId result : results_of(id)) {
      const std::size_t output = produced_site(result);
      for (const std::size_t input : inputs) {
        // A Concat that can rescale rounds twice. An input that only it reads may as well have the output's scale.
        const ValueId value = sites_[input].value;
        const bool only_reader = graph_.sole_reader(value) == id;
        const bool harmless =
            only_reader && !sites_[input].has_fixed_grid && (!bounds_[value] || bounds_[value] == bounds_[result]);
        if (output == kNoSite || !(passes(id) || (harmless && !is_passed_on(value)))) continue;
        share(input, output, id);
        handed_on_[input] = handed_on_[input] || only_reader;
      }
    }
  }

  bool is_passed_on(ValueId value) const {
    const NodeId writer = writer_of(value);
    return writer != kNone && rule_of(writer) != nullptr && passes(writer);
  }

  /// Whether the value only repeats numbers that its group covers already.
  bool is_covered(std::size_t index, const std::vector<bool>& covered) const {
    const ValueId value = sites_[index].value;
    return sites_[index].produced && is_passed_on(value) && graph_.producer(value)->op != "Concat" &&
           std::ranges::all_of(read_sites_[writer_of(value)], [&](std::size_t input) { return covered[input]; });
  }

  void gather_groups() {
    std::vector<std::size_t> by_depth(sites_.size());
    std::iota(by_depth.begin(), by_depth.end(), 0);
    const auto rank = [&](std::size_t index) {
      const NodeId maker = graph_.value(sites_[index].value).producer();
      return std::pair(maker == kNone ? -1 : depths_[maker], !sites_[index].produced);
    };
    std::ranges::stable_sort(by_depth, {}, rank);

    std::vector<std::size_t> group_of(sites_.size(), kNoSite);
    std::vector<bool> covered(sites_.size());
    std::vector<PlacedSite> sorted;
    for (const std::size_t index : by_depth) {
      std::size_t& slot = group_of[leader_of(index)];
      if (slot == kNoSite) {
        slot = placement_.groups.size();
        placement_.groups.emplace_back();
      }
      Group& group = placement_.groups[slot];
      const ValueId value = sites_[index].value;
      const bool repeats = is_covered(index, covered);
      if (!repeats && !handed_on_[index]) group.measured.push_back(value);
      covered[index] = repeats || !handed_on_[index];
      if (bounds_[value] && !group.bounds) group.bounds = bounds_[value];
      group.sites.push_back(sorted.size());
      sorted.push_back(sites_[index]);
      sorted.back().group = slot;
    }
    for (const auto& [index, because] : links_) {
      std::vector<NodeId>& nodes = placement_.groups[group_of[leader_of(index)]].shared_by;
      if (nodes.empty() || nodes.back() != because) nodes.push_back(because);
    }
    sites_ = std::move(sorted);
  }

  const Graph& graph_;
  const Target& target_;
  Placement& placement_;
  std::vector<PlacedSite>& sites_;
  std::vector<std::vector<std::size_t>> sites_of_;    // by value
  std::vector<std::vector<std::size_t>> read_sites_;  // by node
  std::vector<int> depths_;                           // by node
  std::vector<std::optional<Range>> bounds_;          // by value
  std::vector<BlockId> blocks_;                       // by site, as are the next two
  std::vector<std::size_t> leaders_;
  std::vector<bool> handed_on_;  // its only reader copies from it, so only what survives that needs to fit
  std::vector<std::pair<std::size_t, NodeId>> links_;
};

}  // namespace

void add_sites(const Graph& graph, const Target& target, Placement& placement) {
  SiteFinder(graph, target, placement).run();
}

}  // namespace octile
