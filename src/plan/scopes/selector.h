#pragma once

#include <functional>
#include <string>
#include <vector>

#include "graph/graph.h"
#include "octile/options.h"

namespace octile {

/// Finds the names of nodes, in order of execution. Finding none is an error that quotes `rule`.
class Selector {
 public:
  using Names = std::vector<std::string>;

  explicit Selector(const Graph& graph);

  /// A node, a call of a local function, or the node that writes the tensor of that name.
  Names named(const std::string& name, const std::string& rule) const;
  Names matching_glob(const std::string& glob, const std::string& rule) const;
  /// Anywhere in the name. No pattern can backtrack without end.
  Names matching_regex(const std::string& pattern, const std::string& rule) const;
  Names of_type(const std::string& op, const std::string& rule) const;
  Names between(const Between& ends, const std::string& rule) const;
  std::string tensor(const std::string& name, const std::string& rule) const;

 private:
  std::vector<NodeId> find(const std::string& name) const;
  std::vector<NodeId> find_all(const Names& names, const std::string& rule) const;
  Between split(const std::string& joined, const std::string& rule) const;
  Names matching(const std::string& regex, const std::string& typed, const std::string& rule) const;
  /// Adds the nodes in the bodies of the named ones.
  Names with_bodies(Names names) const;
  Names where(const std::function<bool(NodeId)>& wanted) const;
  [[noreturn]] void fail_unmatched(const std::string& name, const std::string& rule) const;

  const Graph& graph_;
  std::vector<NodeId> order_;
};

}  // namespace octile
