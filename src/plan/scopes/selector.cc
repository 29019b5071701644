#include "plan/scopes/selector.h"

#include <algorithm>
#include <ranges>
#include <set>

#include "base/fail.h"
#include "base/text.h"
#include "graph/order.h"
#include "plan/scopes/pattern.h"

namespace octile {
namespace {

constexpr std::size_t kLongestPattern = 4096;

std::string regex_of_glob(std::string_view glob) {
  std::string regex = "^";
  for (std::size_t i = 0; i < glob.size(); ++i) {
    const std::size_t closing = glob[i] == '[' ? glob.find(']', i + 2) : std::string_view::npos;
    if (closing != std::string_view::npos) {
      const bool negated = glob[i + 1] == '!';
      const std::size_t first = i + (negated ? 2 : 1);
      regex += text("[{}{}]", negated ? "^" : "", glob.substr(first, closing - first));
      i = closing;
    } else if (glob[i] == '*' || glob[i] == '?') {
      regex += glob[i] == '*' ? ".*" : ".";
    } else {
      if (std::string_view(R"(\^$.|+()[]{})").find(glob[i]) != std::string_view::npos) regex += '\\';
      regex += glob[i];
    }
  }
  return regex + "$";
}

}  // namespace

Selector::Selector(const Graph& graph) : graph_(graph), order_(ordered_nodes(graph)) {}

Selector::Names Selector::named(const std::string& name, const std::string& rule) const {
  Names names;
  for (const NodeId id : find_all({name}, rule)) names.push_back(graph_.node(id).name());
  return with_bodies(std::move(names));
}

Selector::Names Selector::matching_glob(const std::string& glob, const std::string& rule) const {
  return matching(regex_of_glob(glob), glob, rule);
}

Selector::Names Selector::matching_regex(const std::string& pattern, const std::string& rule) const {
  return matching(pattern, pattern, rule);
}

Selector::Names Selector::of_type(const std::string& op, const std::string& rule) const {
  Names names = where([&](NodeId id) { return graph_.node(id).op == op; });
  if (!names.empty()) return with_bodies(std::move(names));
  std::set<std::string> types;
  for (const NodeId id : order_) types.insert(graph_.node(id).op);
  fail_input("{}: '{}' has no such operator. The nearest are {}", rule, graph_.facts.label,
             listed(nearest_names(op, Names(types.begin(), types.end()))));
}

Selector::Names Selector::between(const Between& ends, const std::string& rule) const {
  if (!ends.joined.empty()) return between(split(ends.joined, rule), rule);
  const std::vector<bool> after = reachable(graph_, find_all(ends.firsts, rule), Direction::forward);
  const std::vector<bool> before = reachable(graph_, find_all(ends.lasts, rule), Direction::backward);
  Names names = where([&](NodeId id) { return after[id] && before[id]; });
  if (names.empty()) {
    fail_input("{}: no path leads from {} to {}. Name the node nearer the input first", rule, listed(ends.firsts),
               listed(ends.lasts));
  }
  return names;
}

std::string Selector::tensor(const std::string& name, const std::string& rule) const {
  if (graph_.find_value(name) != kNone) return name;
  Names all;
  for (ValueId id = 0; id < static_cast<ValueId>(graph_.value_limit()); ++id) all.push_back(graph_.value(id).name());
  fail_input("{}: '{}' has no such tensor. The nearest are {}", rule, graph_.facts.label,
             listed(nearest_names(name, all)));
}

std::vector<NodeId> Selector::find(const std::string& name) const {
  if (const NodeId id = graph_.find_node(name); id != kNone) return {id};
  std::vector<NodeId> inlined;
  std::ranges::copy_if(order_, std::back_inserter(inlined),
                       [&](NodeId id) { return std::ranges::count(graph_.node(id).origins, name) > 0; });
  const ValueId value = graph_.find_value(name);
  if (inlined.empty() && graph_.producer(value) != nullptr) return {graph_.value(value).producer()};
  return inlined;
}

std::vector<NodeId> Selector::find_all(const Names& names, const std::string& rule) const {
  std::vector<NodeId> all;
  for (const std::string& name : names) {
    const std::vector<NodeId> found = find(name);
    if (found.empty()) fail_unmatched(name, rule);
    all.insert(all.end(), found.begin(), found.end());
  }
  return all;
}

Between Selector::split(const std::string& joined, const std::string& rule) const {
  std::vector<Between> readings;
  std::string unknown;
  for (std::size_t at = joined.find(':'); at != std::string::npos; at = joined.find(':', at + 1)) {
    const std::string first = joined.substr(0, at);
    const std::string last = joined.substr(at + 1);
    const bool has_first = !find(first).empty();
    const bool has_last = !find(last).empty();
    if (has_first && has_last) readings.push_back({{first}, {last}});
    if (has_first || has_last || unknown.empty()) unknown = has_first ? last : first;
  }
  if (readings.size() == 1) return readings.front();
  if (readings.size() > 1) {
    fail_input("{}: the first node could be '{}' or '{}'. Give the two ends apart, in a config file or in Python", rule,
               readings[0].firsts[0], readings[1].firsts[0]);
  }
  if (unknown.empty()) fail_input("{}: write the two ends as FIRST:LAST", rule);
  fail_unmatched(unknown, rule);
}

Selector::Names Selector::matching(const std::string& regex, const std::string& typed, const std::string& rule) const {
  if (typed.size() > kLongestPattern) fail_input("{}: the pattern is over {} bytes. Split it", rule, kLongestPattern);
  Pattern pattern(regex, rule);
  const auto matches = [&](const std::string& name) { return pattern.is_found_in(name); };
  Names names = where([&](NodeId id) {
    return matches(graph_.node(id).name()) || std::ranges::any_of(graph_.node(id).origins, matches);
  });
  if (names.empty()) fail_unmatched(typed, rule);
  return with_bodies(std::move(names));
}

Selector::Names Selector::where(const std::function<bool(NodeId)>& wanted) const {
  Names names;
  for (const NodeId id : order_) {
    if (wanted(id)) names.push_back(graph_.node(id).name());
  }
  return names;
}

Selector::Names Selector::with_bodies(Names names) const {
  const auto has_bodies = [&](const std::string& name) {
    return !graph_.node(graph_.find_node(name)).bodies().empty();
  };
  if (graph_.block_limit() == 1 || std::ranges::none_of(names, has_bodies)) return names;
  std::vector<bool> chosen(graph_.node_limit());
  for (const std::string& name : names) chosen[graph_.find_node(name)] = true;
  for (const NodeId id : std::views::reverse(order_)) {
    const NodeId owner = graph_.block(graph_.node(id).block()).owner();
    if (owner != kNone && chosen[owner]) chosen[id] = true;
  }
  return where([&](NodeId id) { return chosen[id]; });
}

void Selector::fail_unmatched(const std::string& name, const std::string& rule) const {
  fail_input("{}: no node of '{}' matches '{}'. The nearest names are {}", rule, graph_.facts.label, name,
             listed(nearest_names(name, where([](NodeId) { return true; }))));
}

}  // namespace octile
