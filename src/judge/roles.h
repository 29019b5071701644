#pragma once

// What the graph's structure says of each output.

#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

#include "graph/graph.h"
#include "judge/fidelity.h"
#include "octile/inputs.h"

namespace octile {

/// The values to expose in place of the outputs, for a loss that moves smoothly: the scores that an ArgMax or a TopK
/// reads, and the boxes and scores that a NonMaxSuppression reads. Other outputs stand for themselves.
std::vector<std::string> outputs_before_choices(const Graph& model);

namespace judging {

enum class Role {
  signal,
  state,       ///< a cache or a recurrent state, which only feeds back
  label,       ///< whole numbers that are right or wrong, place by place
  picks,       ///< indices or labels of things that were selected, whose order says nothing
  selected,    ///< values of things that were selected
  unreadable,  ///< text, or an empty optional
};

/// `outputs` are the float model's for `sample`, in their own types.
std::vector<Role> find_roles(const Graph& model, const Sample& sample, const Outputs& outputs);

/// The last node that really computes a value: moves, casts, resizes and constant scales and shifts are passed over.
/// Null for an input or a constant.
const Node* origin_of(const Graph& model, ValueId value);

/// False for null.
bool is_any_of(const Node* node, std::initializer_list<std::string_view> ops);
/// Whether the name holds any of the words, in either case.
bool mentions(std::string_view name, std::initializer_list<std::string_view> words);

}  // namespace judging
}  // namespace octile
