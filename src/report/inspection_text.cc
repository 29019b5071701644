#include <algorithm>
#include <unordered_map>

#include "base/fail.h"
#include "base/text.h"
#include "plan/weight_account.h"
#include "report/inspection.h"
#include "report/weights.h"

namespace octile {
namespace {

std::string readers_of(const Site& site) {
  std::vector<std::string> names;
  for (const Reader& reader : site.readers) names.push_back(reader.node);
  if (site.feeds_output) names.emplace_back("the output");
  return names.empty() ? "" : " -> " + joined(names);
}

std::string summary_of(const Inspection& inspection) {
  const Plan& plan = inspection.plan;
  std::string out =
      plan.target.empty() ? inspection.model : text("{}, made by octile for {}", inspection.model, plan.target);
  if (plan.sites.empty()) return out + "\n  Nothing in it is quantized.\n";
  out += text("\n  {}\n", explain_counts(plan));
  const auto [integer, weights_only, floating] = count_layers(plan.decisions);
  return out + text("  {}, {}\n  {}: {} integer, {} with only their weights quantized, {} float\n",
                    counted(count_sites(plan, QuantizerKind::weight).quantizers, "weight quantizer"),
                    counted(count_sites(plan, QuantizerKind::bias).quantizers, "bias quantizer"),
                    counted(integer + weights_only + floating, "layer"), integer, weights_only, floating);
}

std::string findings_of(const std::string& heading, const std::vector<Finding>& findings) {
  std::string out = text("\n{}: {}\n", heading, findings.empty() ? "none" : std::to_string(findings.size()));
  for (const Finding& finding : findings) out += text("  {} [{}]: {}\n", finding.node, finding.rule, finding.message);
  return out;
}

std::string quantizers_of(const Inspection& inspection) {
  const Plan& plan = inspection.plan;
  if (inspection.quantizers.empty()) return plan.sites.empty() ? "" : "\nNo quantizer serves it.\n";
  std::string out = "\nQuantizers, with each site and its readers\n";
  for (const std::size_t index : inspection.quantizers) {
    const Quantizer& quantizer = plan.quantizers[index];
    out += text("  Q{}  {}, {}\n", index, name_of(quantizer.kind), describe(quantizer));
    for (const std::size_t site : quantizer.sites)
      out += text("      {}{}\n", plan.sites[site].value, readers_of(plan.sites[site]));
    if (quantizer.sites.size() < 2) continue;
    out += text("      shared by {} sites, because {}\n", quantizer.sites.size(),
                quantizer.shared_by.empty() ? "they read one scale tensor" : "of " + joined(quantizer.shared_by));
  }
  return out;
}

std::string nodes_of(const Inspection& inspection) {
  std::map<std::pair<Precision, std::string>, std::vector<const Decision*>> alike;
  for (const std::size_t index : inspection.decisions) {
    const Decision& decision = inspection.plan.decisions[index];
    alike[{decision.precision, decision.reason}].push_back(&decision);
  }
  std::string out = alike.empty() ? "" : "\nNodes\n";
  for (const auto& [key, decisions] : alike) {
    out += text("  {}, {}: {}\n", name_of(key.first), counted(decisions.size(), "node"), key.second);
    for (const Decision* decision : decisions)
      out += text("      {}{}\n", decision->node, decision->op.empty() ? "" : " (" + decision->op + ")");
  }
  return out;
}

/// "4 Add nodes and 1 Concat node"
std::string causes_of_sharing(const Plan& plan) {
  std::unordered_map<std::string_view, std::string_view> unnamed;
  for (const Decision& decision : plan.decisions) unnamed.emplace(decision.node, decision.op);
  std::map<std::string_view, std::size_t> by_op;
  std::size_t unexplained = 0;
  for (const Quantizer& quantizer : plan.quantizers) {
    if (quantizer.sites.size() > 1 && quantizer.shared_by.empty()) ++unexplained;
    for (const std::string& node : quantizer.shared_by) {
      if (const auto entry = unnamed.extract(node)) ++by_op[entry.mapped()];
    }
  }
  std::vector<std::string> causes;
  causes.reserve(by_op.size() + 1);
  for (const auto& [op, count] : by_op) causes.push_back(counted(count, text("{} node", op)));
  if (unexplained > 0) causes.push_back(counted(unexplained, "reused scale tensor"));
  return joined(causes);
}

}  // namespace

SiteCounts count_sites(const Plan& plan, QuantizerKind kind) {
  SiteCounts counts;
  for (const Quantizer& quantizer : plan.quantizers) {
    if (quantizer.kind != kind) continue;
    ++counts.quantizers;
    counts.sites += quantizer.sites.size();
    if (quantizer.sites.size() > 1) ++counts.shared[quantizer.sites.size()];
  }
  return counts;
}

std::string explain_counts(const Plan& plan) {
  const SiteCounts counts = count_sites(plan, QuantizerKind::activation);
  const std::string both = counted(counts.sites, "activation site") + ", " + counted(counts.quantizers, "quantizer");
  if (counts.shared.empty()) return counts.sites > 1 ? both + ": none is shared" : both;
  std::vector<std::string> groups;
  groups.reserve(counts.shared.size());
  for (const auto& [sites, quantizers] : counts.shared)
    groups.push_back(text("{} shared by {} sites", quantizers, sites));
  return text("{}: {}, because of {}", both, joined(groups), causes_of_sharing(plan));
}

std::string describe(const Quantizer& quantizer) {
  const std::string_view type = name_of(quantizer.type);
  if (quantizer.scales.empty()) return text("{}, with a scale found at run time", type);
  if (quantizer.granularity == Granularity::tensor) {
    std::string line = text("{}, scale {:.6g}, zero point {}", type, quantizer.scales[0], quantizer.zero_points[0]);
    if (bits_of(quantizer.type) > 16) return line;
    const auto real = [&](double code) { return quantizer.scales[0] * (code - quantizer.zero_points[0]); };
    return line + text(", range {:.5g} to {:.5g}", real(quantizer.lowest), real(quantizer.highest));
  }
  const auto [least, most] = std::ranges::minmax(quantizer.scales);
  const std::string each =
      quantizer.granularity == Granularity::block ? text("block of {}", quantizer.block_size) : "channel";
  return text("{}, per {} along axis {}, {} from {:.3g} to {:.3g}, {}symmetric", type, each, quantizer.axis,
              counted(quantizer.scales.size(), "scale"), least, most, quantizer.symmetric ? "" : "a");
}

std::string to_text(const Inspection& inspection) {
  const bool whole = inspection.options.at.empty() && !inspection.options.quantizer;
  std::string out = whole                           ? summary_of(inspection)
                    : inspection.options.at.empty() ? inspection.model + "\n"
                                                    : text("{}, at '{}'\n", inspection.model, inspection.options.at);
  if (const std::optional<RuleCheck>& rules = inspection.rules) {
    out += findings_of(text("Violations of {}'s rules", rules->target), rules->violations);
    out += findings_of(text("Will not fuse on {}", rules->target), rules->unfused);
    if (whole) return out;
  }
  if (whole && !inspection.weights.empty()) {
    out += "\nWeights\n";
    for (const WeightGroup& group : inspection.weights) out += text("  {}\n", describe(group));
  }
  return out + quantizers_of(inspection) + nodes_of(inspection);
}

}  // namespace octile
