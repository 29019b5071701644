#include <algorithm>
#include <nlohmann/json.hpp>

#include "report/inspection.h"
#include "report/weights.h"

namespace octile {
namespace {

using Json = nlohmann::ordered_json;

Json site_json(const Inspection& inspection, std::size_t index) {
  const Site& site = inspection.plan.sites[index];
  Json readers = Json::array();
  for (const Reader& reader : site.readers) readers.push_back({{"node", reader.node}, {"input", reader.input}});
  return {{"value", site.value},
          {"node", inspection.site_nodes[index]},
          {"readers", std::move(readers)},
          {"feeds_output", site.feeds_output}};
}

Json quantizer_json(const Inspection& inspection, std::size_t index) {
  const Quantizer& quantizer = inspection.plan.quantizers[index];
  Json json = {{"id", index},
               {"kind", name_of(quantizer.kind)},
               {"type", name_of(quantizer.type)},
               {"granularity", name_of(quantizer.granularity)},
               {"dynamic", quantizer.dynamic},
               {"symmetric", quantizer.symmetric}};
  if (quantizer.granularity != Granularity::tensor) json["axis"] = quantizer.axis;
  if (quantizer.granularity == Granularity::block) json["block_size"] = quantizer.block_size;
  // A language model has millions of blocks.
  if (quantizer.granularity != Granularity::block || inspection.options.quantizer) {
    json["scales"] = quantizer.scales;
    json["zero_points"] = quantizer.zero_points;
  }
  json["shared_by"] = quantizer.shared_by;
  Json& sites = json["sites"] = Json::array();
  for (const std::size_t site : quantizer.sites) sites.push_back(site_json(inspection, site));
  return json;
}

Json counts_json(const Plan& plan) {
  Json json = {{"explanation", explain_counts(plan)}};
  for (const QuantizerKind kind : {QuantizerKind::activation, QuantizerKind::weight, QuantizerKind::bias}) {
    const SiteCounts counts = count_sites(plan, kind);
    std::size_t shared = 0;
    for (const auto& entry : counts.shared) shared += entry.second;
    json[name_of(kind)] = {{"sites", counts.sites}, {"quantizers", counts.quantizers}, {"shared", shared}};
  }
  return json;
}

Json findings_json(const std::vector<Finding>& findings) {
  Json json = Json::array();
  for (const Finding& each : findings)
    json.push_back({{"rule", each.rule}, {"node", each.node}, {"message", each.message}});
  return json;
}

}  // namespace

std::string to_json(const Inspection& inspection) {
  const Plan& plan = inspection.plan;
  Json json = {{"model", inspection.model},
               {"made_for", plan.target.empty() ? Json() : Json(plan.target)},
               {"counts", counts_json(plan)},
               {"weights", weights_json(inspection.weights)},
               {"rules", nullptr}};
  if (const std::optional<RuleCheck>& rules = inspection.rules) {
    json["rules"] = {{"target", rules->target},
                     {"violations", findings_json(rules->violations)},
                     {"unfused", findings_json(rules->unfused)}};
  }
  Json quantizers = Json::array(), nodes = Json::array();
  for (const std::size_t index : inspection.quantizers) quantizers.push_back(quantizer_json(inspection, index));
  for (const std::size_t index : inspection.decisions) {
    const Decision& decision = plan.decisions[index];
    nodes.push_back({{"name", decision.node},
                     {"op", decision.op},
                     {"layer", decision.layer},
                     {"precision", name_of(decision.precision)},
                     {"cause", name_of(decision.cause)},
                     {"reason", decision.reason}});
  }
  json["quantizers"] = std::move(quantizers);
  json["nodes"] = std::move(nodes);
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + '\n';
}

}  // namespace octile
