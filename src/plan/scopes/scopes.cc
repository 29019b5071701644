#include "plan/scopes/scopes.h"

#include <algorithm>

#include "base/fail.h"
#include "base/text.h"
#include "graph/order.h"
#include "plan/scopes/selector.h"

namespace octile {
namespace {

template <typename Names>
auto find_name_or_origin(const Names& names, const Node& node) {
  auto found = names.find(node.name());
  for (const std::string& origin : node.origins) {
    if (found == names.end()) found = names.find(origin);
  }
  return found;
}

struct RuleSet {
  std::string flag;
  const std::vector<std::string>&names, &globs, &regexes, &types;
  const std::vector<Between>& betweens;
};

std::vector<Preview::Rule> resolve(const Selector& selector, const RuleSet& set) {
  std::vector<Preview::Rule> rules;
  const auto add_each = [&](const std::vector<std::string>& words, std::string_view suffix, auto select) {
    for (const std::string& word : words) {
      const std::string rule = text("{}{} {}", set.flag, suffix, word);
      rules.push_back({rule, (selector.*select)(word, rule)});
    }
  };
  add_each(set.names, "", &Selector::named);
  add_each(set.globs, "-glob", &Selector::matching_glob);
  add_each(set.regexes, "-regex", &Selector::matching_regex);
  add_each(set.types, "-type", &Selector::of_type);
  for (const Between& ends : set.betweens) {
    const std::string words =
        ends.joined.empty() ? joined(ends.firsts, ",") + ":" + joined(ends.lasts, ",") : ends.joined;
    const std::string rule = text("{}-between {}", set.flag, words);
    rules.push_back({rule, selector.between(ends, rule)});
  }
  return rules;
}

Scopes::Overridden resolve(const Graph& graph, const Selector& selector, const Override& settings,
                           Preview::Rule& rule) {
  rule.rule = "--override " + settings.nodes;
  const std::size_t colon = settings.nodes.find(':');
  const bool prefixed = colon != std::string::npos && graph.find_node(settings.nodes) == kNone;
  const std::string kind = prefixed ? settings.nodes.substr(0, colon) : "";
  const std::string rest = settings.nodes.substr(prefixed ? colon + 1 : 0);
  if (kind == "tensor") {
    if (settings.precision || settings.granularity) {
      fail_input("{}: a tensor takes only a method or a range. Name a node for the rest", rule.rule);
    }
    rule.nodes = {selector.tensor(rest, rule.rule)};
    return {.settings = settings, .tensor = rest};
  }
  rule.nodes = kind == "glob"      ? selector.matching_glob(rest, rule.rule)
               : kind == "regex"   ? selector.matching_regex(rest, rule.rule)
               : kind == "type"    ? selector.of_type(rest, rule.rule)
               : kind == "between" ? selector.between({.joined = rest}, rule.rule)
                                   : selector.named(settings.nodes, rule.rule);
  return {.settings = settings, .nodes = {rule.nodes.begin(), rule.nodes.end()}};
}

}  // namespace

bool Scopes::Overridden::covers(const Node& node) const { return find_name_or_origin(nodes, node) != nodes.end(); }

const std::string* Scopes::excluding_rule(const std::string& node) const {
  const std::int32_t place = excluded_names.find(node, excluded);
  return place < 0 ? nullptr : &rules[excluded[place].rule].rule;
}

std::string Scopes::exclusion_of(const Node& node) const {
  if (const std::string* rule = excluding_rule(node.name())) return "excluded by " + *rule;
  if (node.frozen) return "made from an excluded node";
  return included.empty() || find_name_or_origin(included, node) != included.end() ? ""
                                                                                   : "no --include rule matches it";
}

Scopes resolve_scopes(const Graph& original, const Options& options) {
  const Selector selector(original);
  Scopes scopes;
  for (Preview::Rule& rule :
       resolve(selector, {"--exclude", options.exclude, options.exclude_glob, options.exclude_regex,
                          options.exclude_type, options.exclude_between})) {
    if (scopes.excluded.empty()) scopes.excluded.reserve(rule.nodes.size());
    for (const std::string& name : rule.nodes) {
      if (scopes.excluded_names.find(name, scopes.excluded) < 0)
        scopes.excluded.push_back({scopes.excluded_names.claim(name, scopes.excluded), scopes.rules.size()});
    }
    scopes.rules.push_back(std::move(rule));
  }
  const auto check_not_all_excluded = [&](const Preview::Rule& rule) {
    if (std::ranges::all_of(rule.nodes,
                            [&](const std::string& name) { return scopes.excluding_rule(name) != nullptr; })) {
      fail_input("{} has no effect, because {} excludes what it matches. Drop one of them", rule.rule,
                 *scopes.excluding_rule(rule.nodes.front()));
    }
  };
  for (Preview::Rule& rule :
       resolve(selector, {"--include", options.include, options.include_glob, options.include_regex,
                          options.include_type, options.include_between})) {
    check_not_all_excluded(rule);
    scopes.included.insert(rule.nodes.begin(), rule.nodes.end());
    scopes.rules.push_back(std::move(rule));
  }
  for (const Override& settings : options.overrides) {
    Preview::Rule& rule = scopes.rules.emplace_back();
    if (scopes.overrides.emplace_back(resolve(original, selector, settings, rule)).tensor.empty())
      check_not_all_excluded(rule);
  }
  return scopes;
}

void freeze_excluded(Graph& original, const Scopes& scopes) {
  if (scopes.excluded.empty()) return;
  std::vector<bool> folds(original.node_limit());
  for (const NodeId id : ordered_nodes(original)) {
    Node& node = original.node(id);
    folds[id] = node.bodies().empty() && std::ranges::all_of(node.inputs(), [&](ValueId input) {
                  if (input == kNone || original.value(input).is_constant()) return true;
                  return original.value(input).producer() != kNone && folds[original.value(input).producer()];
                });
    node.frozen = !folds[id] && scopes.excluding_rule(node.name()) != nullptr;
  }
}

}  // namespace octile
