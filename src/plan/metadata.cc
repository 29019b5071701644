#include "plan/metadata.h"

#include <algorithm>
#include <nlohmann/json.hpp>

namespace octile {
namespace {

using Json = nlohmann::json;

constexpr const char* kDecisionsKey = "octile.decisions";
constexpr int kDecisionsVersion = 2;  // version 1 has no "wide_weights"

template <typename Enum>
Enum parsed(const std::string& word, Enum last) {
  for (int i = 0; i <= static_cast<int>(last); ++i) {
    if (name_of(static_cast<Enum>(i)) == word) return static_cast<Enum>(i);
  }
  throw std::invalid_argument(word);
}

}  // namespace

void store_decisions(Graph& quantized, const Plan& plan) {
  std::map<std::tuple<Precision, Cause, std::string>, std::vector<std::string>> alike;
  for (const Decision& decision : plan.decisions) {
    if (decision.cause != Cause::not_float)
      alike[{decision.precision, decision.cause, decision.reason}].push_back(decision.node);
  }
  Json groups = Json::array();
  for (const auto& [key, nodes] : alike) {
    const auto& [precision, cause, reason] = key;
    groups.push_back(
        {{"precision", name_of(precision)}, {"cause", name_of(cause)}, {"reason", reason}, {"nodes", nodes}});
  }
  // What the graph no longer shows: where a node's output comes out, and the nodes that were absorbed.
  Json fused = Json::array();
  for (const Decision& decision : plan.decisions) {
    if (decision.cause == Cause::not_float) continue;
    if (decision.writes != decision.output || quantized.find_node(decision.node) == kNone)
      fused.push_back({decision.node, decision.op, decision.writes, decision.output});
  }
  std::map<std::string, std::vector<std::string>> wide_weights;
  for (const auto& [name, reason] : plan.wide_weights) wide_weights[reason].push_back(name);
  const Json all = {{"version", kDecisionsVersion},
                    {"target", plan.target},
                    {"decisions", std::move(groups)},
                    {"fused", std::move(fused)},
                    {"wide_weights", std::move(wide_weights)}};
  set_metadata(quantized, kDecisionsKey, all.dump(-1, ' ', false, Json::error_handler_t::replace));
}

StoredDecisions stored_decisions(const Graph& quantized) {
  const std::string* entry = find_metadata(quantized, kDecisionsKey);
  if (entry == nullptr) return {};
  try {
    const Json all = Json::parse(*entry);
    StoredDecisions stored{.target = all.at("target")};
    for (const Json& group : all.at("decisions")) {
      for (const Json& node : group.at("nodes")) {
        stored.decisions.push_back({.node = node,
                                    .precision = parsed(group.at("precision"), Precision::int16),
                                    .cause = parsed(group.at("cause"), Cause::not_float),
                                    .reason = group.at("reason")});
      }
    }
    std::map<std::string, Json> fused;
    for (const Json& row : all.value("fused", Json::array())) fused[row.at(0)] = row;
    for (Decision& decision : stored.decisions) {
      const auto found = fused.find(decision.node);
      if (found == fused.end()) continue;
      decision.op = found->second.at(1);
      decision.writes = found->second.at(2);
      decision.output = found->second.at(3);
    }
    return stored;
  } catch (const std::exception&) {
    return {};  // the graph itself still tells what runs
  }
}

std::optional<std::map<std::string, std::string>> stored_weight_reasons(const Graph& quantized) {
  const std::string* entry = find_metadata(quantized, kDecisionsKey);
  if (entry == nullptr) return std::nullopt;
  try {
    const std::map<std::string, std::vector<std::string>> groups = Json::parse(*entry).at("wide_weights");
    std::map<std::string, std::string> reasons;
    for (const auto& [reason, names] : groups) {
      for (const std::string& name : names) reasons[name] = reason;
    }
    return reasons;
  } catch (const Json::exception&) {
    return std::nullopt;
  }
}

}  // namespace octile
