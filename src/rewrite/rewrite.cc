#include "rewrite/rewrite.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "base/fail.h"
#include "base/text.h"
#include "graph/order.h"
#include "prepare/edits.h"
#include "prepare/prepare.h"
#include "rewrite/rewrites.h"

namespace octile {
namespace {

struct NamedRewrite {
  std::string_view name;
  bool (*make)(Rewriting&);
};

// Padding comes late, since it must see the channels that the others leave.
constexpr auto kRewrites = std::to_array<NamedRewrite>({
    {"activations", rewrites::simplify_activations},
    {"scales", rewrites::fold_scales_forward},
    {"hardswish", rewrites::use_hard_swish},
    {"gelu", rewrites::use_gelu},
    {"norms", rewrites::fuse_norms},
    {"masks", rewrites::limit_masks},
    {"picks", rewrites::slice_picks},
    {"pools", rewrites::pool_means},
    {"averages", rewrites::convolve_pools},
    {"gates", rewrites::make_gates_integer},
    {"shuffles", rewrites::remove_shuffles},
    {"splits", rewrites::split_convolutions},
    {"focus", rewrites::fold_focus},
    {"stems", rewrites::stack_stems},
    {"upsampling", rewrites::stack_upsampling},
    {"heads", rewrites::turn_heads},
    {"pointwise", rewrites::convolve_products},
    {"padding", rewrites::pad_channels},
    {kVocabularySplit, rewrites::split_vocabulary},
});

constexpr int kRecordVersion = 1;

/// By node: the nodes and values of the prepared model that are gone, and that it stands for.
std::map<std::string, std::vector<std::string>> find_successors(const Graph& prepared, const Graph& graph) {
  std::map<std::string, std::string> heirs;
  for (const NodeId id : ordered_nodes(graph)) {
    for (const std::string& origin : graph.node(id).origins) heirs[origin] = graph.node(id).name();
  }
  std::map<std::string, std::vector<std::string>> successors;
  for (const NodeId id : live_nodes(prepared)) {
    const Node& node = prepared.node(id);
    const bool is_gone = graph.find_node(node.name()) == kNone;
    const std::string& heir = is_gone ? heirs[node.name()] : node.name();
    if (heir.empty()) continue;
    if (is_gone) successors[heir].push_back(node.name());
    for (const ValueId output : node.outputs()) {
      if (output != kNone && graph.producer(output) == nullptr) successors[heir].push_back(graph.value(output).name());
    }
  }
  return successors;
}

void record(Rewritten& result, const Graph& prepared, const std::vector<std::string>& spared) {
  std::vector<std::string> frozen;
  for (const NodeId id : live_nodes(prepared)) {
    if (prepared.node(id).frozen) frozen.push_back(prepared.node(id).name());
  }
  const nlohmann::json all = {{"version", kRecordVersion},
                              {"made", result.made},
                              {"spared", spared},
                              {"frozen", frozen},
                              {"successors", find_successors(prepared, result.graph)}};
  set_metadata(result.graph, kRewritesKey, all.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace));
}

}  // namespace

std::vector<std::string> rewrite_names() {
  std::vector<std::string> names;
  for (const NamedRewrite& each : kRewrites) {
    if (each.name != kVocabularySplit) names.emplace_back(each.name);
  }
  return names;
}

void check_rewrite_names(std::span<const std::string> names, const std::string& where) {
  const std::vector<std::string> known = rewrite_names();
  for (const std::string& name : names) {
    if (std::ranges::count(known, name) == 0)
      fail_input("{}: there is no rewrite '{}'. The rewrites are {}", where, name, joined(known));
  }
}

Rewritten rewrite(const Graph& prepared, const RewriteRequest& request, Monitor& monitor) {
  Rewriting model(prepared, request.spared);
  Rewritten result;
  for (const NamedRewrite& each : kRewrites) {
    monitor.check();
    if (std::ranges::count(request.names, each.name) == 0 || !each.make(model)) continue;
    remove_unused(model.graph);
    result.made.emplace_back(each.name);
  }
  result.graph = std::move(model.graph);
  result.lineages = std::move(model.lineages);
  if (!result.made.empty()) record(result, prepared, request.spared);
  return result;
}

std::optional<RewriteRecord> recorded_rewrites(const Graph& graph) {
  const std::string* stored = find_metadata(graph, kRewritesKey);
  if (stored == nullptr) return std::nullopt;
  try {
    const nlohmann::json all = nlohmann::json::parse(*stored);
    return RewriteRecord{{all.at("made"), all.at("spared")}, all.at("frozen"), all.at("successors")};
  } catch (const nlohmann::json::exception&) {
    return std::nullopt;  // the values that kept their names can still be compared
  }
}

}  // namespace octile
