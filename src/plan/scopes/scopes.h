#pragma once

#include <string>
#include <unordered_set>
#include <vector>

#include "graph/graph.h"
#include "octile/options.h"
#include "octile/report.h"

namespace octile {

/// The user's rules, resolved to names on the original graph, so that they outlast folding.
struct Scopes {
  struct Overridden {
    Override settings;
    std::unordered_set<std::string> nodes;
    std::string tensor;

    bool covers(const Node& node) const;
  };

  struct Exclusion {
    std::string node;
    std::size_t rule = 0;  ///< into `rules`

    const std::string& name() const { return node; }
  };

  std::vector<Preview::Rule> rules;
  std::vector<Exclusion> excluded;
  NameIndex excluded_names;
  std::unordered_set<std::string> included;  ///< empty if no rule limits what is included
  std::vector<Overridden> overrides;

  /// The rule that excludes the node of that name, or null.
  const std::string* excluding_rule(const std::string& node) const;
  /// Why the node must stay float, or empty.
  std::string exclusion_of(const Node& node) const;
};

/// O(V + E) for each rule. A rule that matches nothing is an error with the nearest names.
Scopes resolve_scopes(const Graph& original, const Options& options);

/// Marks the excluded nodes so that nothing rewrites them. Those that only compute constants stay free to fold, since
/// other layers may depend on that.
void freeze_excluded(Graph& original, const Scopes& scopes);

}  // namespace octile
