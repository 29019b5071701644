#include "api/apply_changes.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "base/fail.h"
#include "base/text.h"
#include "emit/emit.h"
#include "emit/lookup.h"
#include "plan/draft.h"
#include "plan/float_weights.h"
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

/// Whether the site's weight has a format of its own, which only quantizing again could change.
bool is_stored(const Graph& graph, const Plan& plan, const Site& site, bool weights_only) {
  const Quantizer& quantizer = plan.quantizers[site.quantizer];
  return quantizer.kind == QuantizerKind::weight &&
         (weights_only || quantizer.granularity == Granularity::block ||
          is_recurrent_cell(graph.node(node_named(graph, site.readers.front().node))));
}

/// Turns a saved plan back into a draft, makes the user's changes to that, and plans again.
class Replanner {
 public:
  Replanner(Job& job, const Graph& equalised, const SavedPlan& saved, bool weights_only)
      : job_(job),
        saved_(saved),
        weights_only_(weights_only),
        draft_{.graph = equalised,
               .ranges = saved.plan.ranges,
               .equalisation = saved.plan.equalisation,
               .float_type = saved.plan.float_type,
               .float32_nodes = saved.plan.float32_nodes} {}

  Plan run() && {
    restore_choices();
    restore_weights();
    change_choices();
    for (const auto& [name, range] : saved_.ranges) draft_.ranges[name] = range;
    complete_ranges(draft_.graph, draft_.ranges);
    const Placement placement = spare_unmeasured(draft_, job_.target);
    check_choices(placement);
    spread_ranges(placement);
    measure_weights(draft_, job_.resources.threads, job_.monitor);
    return make_plan(std::move(draft_), job_.target).plan;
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
      if (decision.layer || !followed || weights_only_)
        draft_.choices[id] =
            Choice{decision.precision, cause, decision.reason.substr(0, decision.reason.find(kStoredIn8Bits))};
      if (decision.precision == Precision::floating && decision.reason == kReason) draft_.graph.node(id).frozen = true;
    }
  }

  /// A constant that float nodes read stays stored as it was, unless the user changed one of them.
  bool restore_float_weight(const Site& site, const Quantizer& quantizer) {
    if (quantizer.kind != QuantizerKind::weight) return false;
    const Decision* reader = saved_.plan.decision_of(site.readers.front().node);
    if (reader == nullptr || reader->precision != Precision::floating) return false;
    const bool changed =
        std::ranges::any_of(site.readers, [&](const Reader& each) { return saved_.precisions.contains(each.node); });
    draft_.float_weights.push_back(changed
                                       ? FloatWeight{site.value, kFloatBits, "their node is set to float in the plan"}
                                       : FloatWeight{site.value, bits_of(quantizer.type)});
    return true;
  }

  void restore_weights() {
    for (const auto& [name, reason] : saved_.plan.wide_weights)
      draft_.float_weights.push_back({name, kFloatBits, reason});
    for (const Site& site : saved_.plan.sites) {
      const Quantizer& quantizer = saved_.plan.quantizers[site.quantizer];
      if (restore_float_weight(site, quantizer)) continue;
      if (is_stored(draft_.graph, saved_.plan, site, weights_only_)) {
        restore_stored_weight(site, quantizer);
        continue;
      }
      for (const Reader& reader : site.readers) {
        const NodeId id = id_of(reader.node);
        if (quantizer.kind != QuantizerKind::weight || !draft_.choices[id] || !has_weight(draft_.graph, id)) continue;
        draft_.choices[id]->granularity = quantizer.granularity;
        draft_.choices[id]->narrow_weights = quantizer.type == DataType::int4;
        const auto shifts = saved_.plan.bias_shifts.find(reader.node);
        draft_.add_weight(
            {.readers = {{id, reader.input}},
             .narrow_scales = quantizer.scales,
             .rounded = Rounded{quantizer, site.codes,
                                shifts == saved_.plan.bias_shifts.end() ? std::vector<float>() : shifts->second}});
      }
    }
  }

  void restore_stored_weight(const Site& site, Quantizer quantizer) {
    Weight weight{
        .format = WeightFormat{quantizer.type, quantizer.granularity, static_cast<std::size_t>(quantizer.block_size)}};
    std::vector<std::string> kept, dropped;
    for (const Reader& reader : site.readers) {
      weight.readers.push_back({id_of(reader.node), reader.input});
      (saved_.precisions.contains(reader.node) ? dropped : kept).push_back(reader.node);
    }
    if (!kept.empty() && !dropped.empty())
      fail_input("{} shares its weight with {}. Set all of them to float, or none", listed(dropped), listed(kept));
    quantizer.sites.clear();
    weight.rounded = Rounded{std::move(quantizer), site.codes};
    draft_.add_weight(std::move(weight));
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
      const Weight* weight = draft_.weight_of(id_of(node));
      if (precision != Precision::floating && (weights_only_ || (weight != nullptr && weight->format))) {
        fail_input("'{}' cannot become {}: in this plan it can only be set to float. Quantize again with --override",
                   node, name_of(precision));
      }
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
        choice = choice.value_or(Choice()).changed_to(precision, Cause::requested, kReason);
        draft_.graph.node(id).frozen = precision == Precision::floating;
        if (precision != Precision::floating && has_weight(draft_.graph, id) && draft_.weight_of(id) == nullptr)
          draft_.add_weight({{{id, draft_.graph.node(id).is("Gather") ? 0 : 1}}});
      }
    }
  }

  void check_choices(const Placement& placement) const {
    for (const auto& [name, precision] : saved_.precisions) {
      const Choice& choice = placement.nodes[id_of(name)];
      if (choice.precision == precision) continue;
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

  Job& job_;
  const SavedPlan& saved_;
  bool weights_only_;
  Draft draft_;
};

/// Editing a weight copies it, which is wasted where stored codes replace it.
std::vector<ChannelEdit> edits_without_codes(const SavedPlan& saved) {
  std::set<std::pair<std::string, int>> coded;
  for (const Site& site : saved.plan.sites) {
    for (const Reader& reader : site.readers) {
      if (site.codes.defined() && !saved.precisions.contains(reader.node)) coded.emplace(reader.node, reader.input);
    }
  }
  std::vector<ChannelEdit> edits = saved.plan.equalisation;
  std::erase_if(edits, [&](const ChannelEdit& edit) {
    return !edit.readers.empty() && coded.contains({edit.readers.front().node, edit.readers.front().input});
  });
  return edits;
}

}  // namespace

Plan plan_and_equalise(Job& job, const SavedPlan& saved, const Goal& goal, Graph& graph) {
  const Stage stage(job.monitor, "Planning");
  const bool changed = !saved.precisions.empty() || !saved.ranges.empty();
  if (changed) {
    job.monitor.note(text("the plan was changed in {} and {}", counted(saved.precisions.size(), "precision"),
                          counted(saved.ranges.size(), "range")));
  }
  apply_channel_edits(graph, goal.weights_only() ? edits_without_codes(saved) : saved.plan.equalisation);
  check_names(graph, saved);
  return changed ? Replanner(job, graph, saved, goal.weights_only()).run() : saved.plan;
}

}  // namespace octile
