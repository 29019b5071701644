#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "judge/inputs.h"
#include "judge/roles.h"

namespace octile::judging {

/// All that a task is found from. It lives only while a judge is made.
struct Clues {
  Clues(const Graph& graph, std::span<const Sample> feeds, std::span<const Outputs> outputs);

  /// The outputs that have a role and hold some value in every sample, with one rank throughout.
  std::vector<std::size_t> outputs_with(Role role) const;
  /// In the first sample.
  const Shape& shape(std::size_t output) const { return references.front()[output].shape(); }
  std::int64_t batch() const { return inputs.batch(samples.front()); }
  /// Whether an axis has the same size in every sample.
  bool keeps_size(std::size_t output, std::size_t axis) const;
  const std::string& name(std::size_t output) const { return model.value(model.outputs()[output]).name(); }
  const Node* origin(std::size_t output) const { return origin_of(model, model.outputs()[output]); }
  /// Whether a convolution or a matrix product makes it, with no activation function after.
  bool is_linear(std::size_t output) const;
  /// Empty if the model has none under that key.
  std::string metadata(std::string_view key) const;

  const Graph& model;
  std::span<const Sample> samples;
  std::vector<Outputs> references;  ///< as float32
  bool asked = false;               ///< the user named the task, so outputs need only fit it, not prove it
  InputForm inputs;
  std::vector<Role> roles;
  std::vector<std::string> class_names;  ///< from the metadata; empty if it has none
};

/// The first `count` outputs as float32. What is missing or cannot be read is undefined.
Outputs as_floats(const Outputs& outputs, std::size_t count);

/// The name of a class, or else its number.
std::string class_label(std::span<const std::string> names, int index);

}  // namespace octile::judging
