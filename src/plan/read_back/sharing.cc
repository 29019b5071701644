#include <algorithm>
#include <map>
#include <numeric>

#include "graph/operators.h"
#include "plan/read_back/parts.h"

namespace octile {
namespace {

class Sets {
 public:
  explicit Sets(std::size_t count) : leaders_(count) { std::iota(leaders_.begin(), leaders_.end(), 0); }

  std::size_t leader(std::size_t index) {
    while (leaders_[index] != index) index = leaders_[index] = leaders_[leaders_[index]];
    return index;
  }
  /// False if they were one already. The earlier member leads.
  bool join(std::size_t a, std::size_t b) {
    a = leader(a);
    b = leader(b);
    leaders_[std::max(a, b)] = std::min(a, b);
    return a != b;
  }

 private:
  std::vector<std::size_t> leaders_;
};

/// Why a node could need one scale on several sites, the most telling first.
enum class Tie { moves, combines, writes, touches };

class Joiner {
 public:
  Joiner(const Graph& graph, Reading& reading)
      : graph_(graph),
        reading_(reading),
        plan_(reading.plan),
        shared_(plan_.sites.size()),
        explained_(plan_.sites.size()) {}

  void run() {
    std::map<std::pair<ValueId, Key>, std::size_t> by_tensor;
    for (std::size_t site = 0; site < plan_.sites.size(); ++site) {
      if (!is_fixed_activation(site)) continue;
      shared_.join(site, by_tensor.try_emplace({reading_.parts[site].scale_id, key_of(site)}, site).first->second);
    }
    for (const Tie tie : {Tie::moves, Tie::combines, Tie::writes, Tie::touches}) {
      for (std::size_t step = 0; step < reading_.steps.size(); ++step) tie_sites(step, tie);
    }
    merge();
  }

 private:
  using Key = std::tuple<DataType, int, std::vector<float>, std::vector<std::int32_t>>;

  Key key_of(std::size_t site) const {
    const Quantizer& quantizer = plan_.quantizers[site];
    return {quantizer.type, quantizer.axis, quantizer.scales, quantizer.zero_points};
  }

  bool is_fixed_activation(std::size_t site) const {
    if (site == kNoIndex) return false;
    const Quantizer& quantizer = plan_.quantizers[site];
    return quantizer.kind == QuantizerKind::activation && !quantizer.scales.empty() &&
           std::ranges::all_of(quantizer.scales, [](float scale) { return scale > 0; });
  }

  std::vector<std::size_t> sites_around(std::size_t index, Tie tie) const {
    const Step& step = reading_.steps[index];
    const Node& node = graph_.node(step.node);
    if (tie == Tie::writes) return step.results;
    const bool moves = only_moves_values(graph_, node) || node.op == "QLinearConcat";
    if (plan_.decisions[index].layer || (tie == Tie::moves && !moves)) return {};
    std::vector<std::size_t> sites;
    for (const int slot : step.data) sites.push_back(step.inputs[slot].grid);
    const std::vector<std::size_t>& results = reading_.steps[step.last].results;
    if (tie != Tie::combines) sites.insert(sites.end(), results.begin(), results.end());
    return sites;
  }

  void tie_sites(std::size_t step, Tie tie) {
    // octile's own models share a scale tensor wherever they share a quantizer.
    const bool by_value = plan_.target.empty() && tie != Tie::touches;
    if (!plan_.target.empty() && !is_integer(plan_.decisions[step].precision)) return;
    std::map<std::pair<std::size_t, Key>, std::size_t> firsts;
    for (const std::size_t site : sites_around(step, tie)) {
      if (!is_fixed_activation(site)) continue;
      const std::size_t first =
          firsts.try_emplace({by_value ? 0 : shared_.leader(site), key_of(site)}, site).first->second;
      shared_.join(first, site);
      if (explained_.join(first, site)) causes_.emplace_back(step, site);
    }
  }

  void merge() {
    std::vector<Quantizer> merged;
    for (std::size_t site = 0; site < plan_.sites.size(); ++site) {
      const std::size_t leader = shared_.leader(site);
      plan_.sites[site].quantizer = leader == site ? merged.size() : plan_.sites[leader].quantizer;
      if (leader == site) merged.emplace_back(std::move(plan_.quantizers[site])).sites.clear();
      merged[plan_.sites[site].quantizer].sites.push_back(site);
    }
    std::ranges::sort(causes_);
    for (const auto& [step, site] : causes_) {
      std::vector<std::string>& nodes = merged[plan_.sites[site].quantizer].shared_by;
      if (nodes.empty() || nodes.back() != plan_.decisions[step].node) nodes.push_back(plan_.decisions[step].node);
    }
    plan_.quantizers = std::move(merged);
  }

  const Graph& graph_;
  Reading& reading_;
  Plan& plan_;
  Sets shared_;
  Sets explained_;                                           // the part of `shared_` that some node accounts for
  std::vector<std::pair<std::size_t, std::size_t>> causes_;  // a step, and a site that it ties to another
};

}  // namespace

void join_quantizers(const Graph& graph, Reading& reading) { Joiner(graph, reading).run(); }

}  // namespace octile
