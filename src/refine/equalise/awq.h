#pragma once

// What the samples say of an input that some weight-only layers share.

#include <optional>
#include <span>
#include <vector>

#include "octile/plan.h"
#include "plan/weight_formats.h"
#include "refine/round/block_rounding.h"
#include "runtime/session.h"

namespace octile {

/// A copy of at most a few thousand of the rows, with the rare huge ones scaled down. Such a row, as a language model
/// has for its first token, would otherwise outweigh all the others.
std::vector<float> tempered_rows(const Activation& activation, std::size_t width);

/// Activation-aware scaling (the AWQ family) and the Gram of the scaled input. The first rows choose the scaling.
class LayerInputs {
 public:
  /// `weights` are those whose columns may be scaled; with none, nothing is.
  LayerInputs(const Node& reader, std::size_t width, std::vector<const StoredWeight*> weights);

  void add(std::vector<float> rows);
  /// Call after the last `add`. Valid as long as this object.
  InputKnowledge finish();
  static std::size_t bytes(std::size_t width);

 private:
  void settle();
  void add_to_gram(std::span<float> rows);

  const Node& reader_;
  std::size_t width_;
  std::vector<const StoredWeight*> weights_;
  std::vector<float> waiting_, factors_;
  std::optional<Gram> gram_;
};

/// The edits that divide the input of the readers by the factors: in the norm that computes it where only they read
/// that, and otherwise by a new Mul.
std::vector<ChannelEdit> input_edits(const Graph& graph, std::span<const Use> readers, std::span<const float> factors);

}  // namespace octile
