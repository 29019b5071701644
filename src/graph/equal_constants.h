#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <vector>

#include "graph/graph.h"

namespace octile {

/// Finds the earlier constant that another is a copy of. It reads little of a constant unless there is one.
class EqualConstants {
 public:
  explicit EqualConstants(const Graph& graph) : graph_(graph) {}

  /// Whether the value is a constant that nodes read, and large enough to be worth looking for.
  bool is_candidate(ValueId id) const;
  void remember(ValueId id);
  /// kNone if none was remembered.
  ValueId original_of(ValueId id) const;
  /// The same for a matrix whose transpose was remembered.
  ValueId transposed_original_of(ValueId id) const;

 private:
  const Graph& graph_;
  std::map<std::uint64_t, std::vector<ValueId>> known_;  // by a hash of their first elements
};

}  // namespace octile
