#include <algorithm>
#include <set>

#include "report/layout.h"

namespace octile {
namespace {

class Simplifier {
 public:
  Simplifier(const Graph& graph, const Reading& reading)
      : graph_(graph), reading_(reading), box_of_(graph.value_limit(), kNoIndex) {}

  Diagram run() && {
    for (const ValueId id : graph_.inputs()) add_input(id);
    for (std::size_t index = 0; index < reading_.steps.size(); ++index) add_step(index);
    for (const ValueId id : graph_.outputs()) {
      const Trace& trace = reading_.traces[id];
      link(trace, add_box({.kind = Box::Kind::output, .name = graph_.value(id).name()}));
    }
    return std::move(diagram_);
  }

 private:
  std::size_t add_box(Box box) {
    diagram_.boxes.push_back(std::move(box));
    return diagram_.boxes.size() - 1;
  }

  std::string owner_of(BlockId block) const {
    const NodeId owner = graph_.block(block).owner();
    return owner == kNone ? "" : graph_.node(owner).name();
  }

  void add_input(ValueId id) {
    if (id == kNone || box_of_[id] != kNoIndex || !graph_.value(id).is_input()) return;
    box_of_[id] =
        add_box({.kind = Box::Kind::input, .name = graph_.value(id).name(), .owner = owner_of(graph_.block_of(id))});
  }

  void link(const Trace& trace, std::size_t to) {
    if (trace.source == kNone || box_of_[trace.source] == kNoIndex) return;
    if (!linked_.emplace(trace.source, to, trace.site).second) return;
    link_earlier_sites(trace, to);
    diagram_.links.push_back(
        {box_of_[trace.source], to, graph_.value(reading_.shown[trace.source]).name(), trace.site});
  }

  /// A value that is quantized twice in a row gets a link for the first site too, if no node reads that.
  void link_earlier_sites(const Trace& trace, std::size_t to) {
    for (std::size_t site = trace.site; site != kNoIndex;) {
      const Node& node = graph_.node(reading_.parts[site].node);
      if (!node.op.ends_with("QuantizeLinear")) return;
      site = reading_.traces[node.input(0)].site;
      if (site == kNoIndex || !passed_.insert(site).second) return;
      const Site& earlier = reading_.plan.sites[site];
      if (earlier.readers.size() == 1 && !earlier.feeds_output)
        diagram_.links.push_back({box_of_[trace.source], to, earlier.value, site});
    }
  }

  void add_step(std::size_t index) {
    const Step& step = reading_.steps[index];
    const Node& node = graph_.node(step.node);
    std::vector<Trace> read = step.inputs;
    for (const BlockId body : node.bodies()) {
      for (const ValueId id : graph_.block(body).outputs()) read.push_back(reading_.traces[id]);
    }
    for (const Trace& trace : read) add_input(trace.source);
    const std::size_t box =
        add_box({.name = node.name(), .op = node.op, .owner = owner_of(node.block()), .decision = index});
    for (const Trace& trace : read) {
      link(trace, box);
      if (trace.source == kNone && trace.site != kNoIndex) diagram_.boxes[box].sites.push_back(trace.site);
    }
    for (const ValueId id : node.outputs()) {
      if (id != kNone) box_of_[id] = box;
    }
  }

  const Graph& graph_;
  const Reading& reading_;
  std::vector<std::size_t> box_of_;  // by value
  std::set<std::tuple<ValueId, std::size_t, std::size_t>> linked_;
  std::set<std::size_t> passed_;
  Diagram diagram_;
};

}  // namespace

Diagram simplified(const Graph& graph, const Reading& reading) { return Simplifier(graph, reading).run(); }

Diagram neighbourhood(const Diagram& whole, std::size_t box, std::size_t depth) {
  std::vector<std::vector<std::size_t>> neighbours(whole.boxes.size());
  for (const Link& link : whole.links) {
    neighbours[link.from].push_back(link.to);
    neighbours[link.to].push_back(link.from);
  }
  std::vector<std::size_t> distances(whole.boxes.size(), kNoIndex), reached = {box};
  distances[box] = 0;
  for (std::size_t next = 0; next < reached.size() && distances[reached[next]] < depth; ++next) {
    for (const std::size_t other : neighbours[reached[next]]) {
      if (distances[other] != kNoIndex) continue;
      distances[other] = distances[reached[next]] + 1;
      reached.push_back(other);
    }
  }
  std::ranges::sort(reached);
  Diagram part;
  std::vector<std::size_t> places(whole.boxes.size(), kNoIndex);
  for (const std::size_t index : reached) {
    places[index] = part.boxes.size();
    part.boxes.push_back(whole.boxes[index]);
  }
  for (const Link& link : whole.links) {
    if (places[link.from] != kNoIndex && places[link.to] != kNoIndex)
      part.links.push_back({places[link.from], places[link.to], link.value, link.site});
  }
  return part;
}

}  // namespace octile
