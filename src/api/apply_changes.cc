#include "api/apply_changes.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "api/compress.h"
#include "base/fail.h"
#include "base/text.h"
#include "emit/emit.h"
#include "emit/lookup.h"
#include "plan/draft.h"
#include "plan/scales.h"

namespace octile {
namespace {

constexpr const char* kReason = "set in the plan";

void check_names(const Graph& graph, const SavedPlan& saved) {
  const auto refuse = [&](const char* what, const std::string& name, std::string Decision::*field) {
    std::vector<std::string> known;
    for (const Decision& decision : saved.plan.decisions) known.push_back(decision.*field);
    const std::vector<std::string> nearest = nearest_names(name, known);
    fail_input("the plan names a {} '{}', which '{}' lacks{}", what, name, graph.facts.label,
               nearest.empty() ? "" : ". The nearest are " + listed(nearest));
  };
  for (const auto& entry : saved.precisions) {
    if (graph.find_node(entry.first) == kNone) refuse("node", entry.first, &Decision::node);
  }
  for (const auto& [name, range] : saved.ranges) {
    if (graph.find_value(name) == kNone) refuse("tensor", name, &Decision::writes);
    if (!(range.low < range.high) || !std::isfinite(range.low) || !std::isfinite(range.high))
      fail_input("the range of '{}' must go from a lower number to a higher, not {} to {}", name, range.low,
                 range.high);
  }
}

/// Appends a weight's site with its quantizer, unless its readers were set to float.
void keep_weight(const SavedPlan& saved, const Site& site, Plan& plan) {
  std::vector<std::string> kept, dropped;
  for (const Reader& reader : site.readers)
    (saved.precisions.contains(reader.node) ? dropped : kept).push_back(reader.node);
  if (!kept.empty() && !dropped.empty())
    fail_input("{} shares its weight with {}. Set all of them to float, or none", listed(dropped), listed(kept));
  if (!dropped.empty()) return;
  plan.quantizers.push_back(saved.plan.quantizers[site.quantizer]);
  plan.quantizers.back().sites = {plan.sites.size()};
  plan.sites.push_back(site);
  plan.sites.back().quantizer = plan.quantizers.size() - 1;
}

/// Only quantizing again could round such a layer's weights otherwise.
void keep_or_float(const SavedPlan& saved, const Decision& stored, Decision& decision) {
  decision = stored;
  const auto change = saved.precisions.find(stored.node);
  if (change == saved.precisions.end()) return;
  if (change->second != Precision::floating) {
    fail_input("'{}' cannot become {}: in this plan it can only be set to float. Quantize again with --override",
               stored.node, name_of(change->second));
  }
  decision.precision = Precision::floating;
  decision.cause = Cause::requested;
  decision.reason = kReason;
}

Plan changed_weights_only(const SavedPlan& saved) {
  if (!saved.ranges.empty())
    fail_input("the range of '{}' has no effect, since this plan quantizes only weights", saved.ranges.begin()->first);
  Plan plan = saved.plan;
  plan.sites.clear();
  plan.quantizers.clear();
  for (const Site& site : saved.plan.sites) keep_weight(saved, site, plan);
  for (std::size_t i = 0; i < plan.decisions.size(); ++i)
    keep_or_float(saved, saved.plan.decisions[i], plan.decisions[i]);
  for (const auto& entry : saved.precisions) plan.bias_shifts.erase(entry.first);
  return plan;
}

class Replanner {
 public:
  Replanner(Job& job, const Graph& equalised, const SavedPlan& saved)
      : job_(job), saved_(saved), draft_{equalised, saved.plan.equalisation, {}, saved.plan.ranges} {}

  Plan run() && {
    restore_choices();
    restore_weights();
    change_choices();
    for (const auto& [name, range] : saved_.ranges) draft_.ranges[name] = range;
    complete_ranges(draft_.graph, draft_.ranges);
    const Placement placement = place_measured(draft_, job_.target);
    check_choices(placement);
    spread_ranges(placement);
    measure_weights(draft_, job_.resources.threads, job_.monitor);
    Plan plan = make_plan(draft_, placement, job_.target);
    restore_cells(plan);
    return plan;
  }

 private:
  NodeId id_of(const std::string& name) const { return node_named(draft_.graph, name); }

  /// Placement decides again about the nodes that only followed their neighbours.
  void restore_choices() {
    draft_.choices.resize(draft_.graph.node_limit());
    for (const Decision& decision : saved_.plan.decisions) {
      const Cause cause = decision.cause;
      const bool followed = cause == Cause::quantized || cause == Cause::isolated || cause == Cause::unsupported ||
                            cause == Cause::inherited || cause == Cause::not_float;
      const NodeId id = id_of(decision.node);
      if (decision.op == "LSTM" && decision.precision != Precision::floating) {
        cells_.emplace(decision.node, &decision);
        draft_.choices[id] = Choice{};
      } else if (decision.layer || !followed) {
        draft_.choices[id] = Choice{decision.precision, cause, decision.reason};
      }
      if (decision.precision == Precision::floating && decision.reason == kReason) draft_.graph.node(id).frozen = true;
    }
  }

  void restore_weights() {
    for (const Site& site : saved_.plan.sites) {
      const Quantizer& quantizer = saved_.plan.quantizers[site.quantizer];
      if (quantizer.kind != QuantizerKind::weight) continue;
      for (const Reader& reader : site.readers) {
        const NodeId id = id_of(reader.node);
        if (!draft_.choices[id] || !weight_input(draft_.graph, id, *draft_.choices[id])) continue;
        draft_.choices[id]->granularity = quantizer.granularity;
        const auto shifts = saved_.plan.bias_shifts.find(reader.node);
        draft_.corrections[id] = {quantizer.scales, site.codes,
                                  shifts == saved_.plan.bias_shifts.end() ? std::vector<float>() : shifts->second};
      }
    }
  }

  /// What the target makes of these nodes when they are asked to run so. Empty if it runs none of them so.
  Choices choices_at(Precision precision, std::unordered_set<std::string> nodes) const {
    Scopes scopes;
    scopes.overrides.push_back({{.precision = precision}, std::move(nodes)});
    try {
      return first_choices(draft_.graph, job_.target, {}, scopes);
    } catch (const Error&) {
      return {};
    }
  }

  void change_choices() {
    std::map<Precision, std::unordered_set<std::string>> alike;
    for (const auto& [node, precision] : saved_.precisions) {
      if (cells_.contains(node)) continue;
      alike[precision].insert(node);
      // A frozen node counts as excluded, and is not fused into the one before it.
      draft_.graph.node(id_of(node)).frozen = false;
    }
    for (const auto& [precision, nodes] : alike) {
      const Choices possible = choices_at(precision, nodes);
      for (const std::string& name : nodes) {
        const NodeId id = id_of(name);
        if (possible.empty() || !possible[id] || possible[id]->cause != Cause::requested ||
            possible[id]->precision != precision) {
          fail_input("'{}' cannot become {}: {} does not run this {} so", name, name_of(precision), job_.target.name,
                     draft_.graph.node(id).op);
        }
        std::optional<Choice>& choice = draft_.choices[id];
        choice = Choice{precision, Cause::requested, kReason, choice ? choice->granularity : std::nullopt};
        draft_.graph.node(id).frozen = precision == Precision::floating;
      }
    }
  }

  void check_choices(const Placement& placement) const {
    for (const auto& [name, precision] : saved_.precisions) {
      const Choice& choice = placement.nodes[id_of(name)];
      if (choice.precision == precision || cells_.contains(name)) continue;
      fail_input("'{}' cannot become {}: {}{}", name, name_of(precision), choice.reason,
                 choice.cause == Cause::unmeasured ? ". Add that tensor's range to the plan" : "");
    }
  }

  /// A changed range is its whole quantizer's.
  void spread_ranges(const Placement& placement) {
    std::set<std::string> used;
    for (const Group& group : placement.groups) {
      if (placement.sites[group.sites.front()].precision == Precision::dynamic) continue;
      std::optional<Range> range;
      std::vector<std::string> changed, others;
      for (const std::size_t site : group.sites) {
        const std::string& name = draft_.graph.value(placement.sites[site].value).name();
        const auto change = saved_.ranges.find(name);
        (change == saved_.ranges.end() ? others : changed).push_back(name);
        if (change != saved_.ranges.end()) range = covering(range.value_or(change->second), change->second);
      }
      if (!range) continue;
      used.insert(changed.begin(), changed.end());
      for (const std::string& name : others) draft_.ranges[name] = *range;
      if (!others.empty())
        job_.monitor.note(
            text("the range of {} also holds for {}: they share a quantizer", listed(changed), listed(others)));
    }
    for (const auto& entry : saved_.ranges) {
      if (!used.contains(entry.first))
        fail_input("the range of '{}' has no effect, since no quantizer with a fixed range reads that tensor",
                   entry.first);
    }
  }

  /// Placement knows nothing of recurrent cells.
  void restore_cells(Plan& plan) const {
    for (Decision& decision : plan.decisions) {
      if (const auto cell = cells_.find(decision.node); cell != cells_.end())
        keep_or_float(saved_, *cell->second, decision);
    }
    for (const Site& site : saved_.plan.sites) {
      const bool weight = saved_.plan.quantizers[site.quantizer].kind == QuantizerKind::weight;
      if (weight && cells_.contains(site.readers.front().node)) keep_weight(saved_, site, plan);
    }
  }

  Job& job_;
  const SavedPlan& saved_;
  Draft draft_;
  std::map<std::string, const Decision*> cells_;
};

/// Editing a weight copies it, which is wasted where stored codes replace it.
std::vector<ChannelEdit> edits_without_codes(const Plan& plan) {
  std::set<std::pair<std::string, int>> coded;
  for (const Site& site : plan.sites) {
    if (!site.codes.defined()) continue;
    for (const Reader& reader : site.readers) coded.emplace(reader.node, reader.input);
  }
  std::vector<ChannelEdit> edits = plan.equalisation;
  std::erase_if(edits, [&](const ChannelEdit& edit) {
    return !edit.readers.empty() && coded.contains({edit.readers.front().node, edit.readers.front().input});
  });
  return edits;
}

}  // namespace

Plan plan_and_equalise(Job& job, const SavedPlan& saved, Graph& graph) {
  const Stage stage(job.monitor, "Planning");
  const bool changed = !saved.precisions.empty() || !saved.ranges.empty();
  if (changed) {
    job.monitor.note(text("the plan was changed in {} and {}", counted(saved.precisions.size(), "precision"),
                          counted(saved.ranges.size(), "range")));
  }
  if (is_weights_only(job.options.mode)) {
    check_names(graph, saved);
    Plan plan = changed_weights_only(saved);
    apply_channel_edits(graph, edits_without_codes(plan));
    return plan;
  }
  apply_channel_edits(graph, saved.plan.equalisation);
  check_names(graph, saved);
  return changed ? Replanner(job, graph, saved).run() : saved.plan;
}

}  // namespace octile
