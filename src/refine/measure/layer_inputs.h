#pragma once

// What the samples say of an input that some weight-only layers share.

#include <optional>
#include <span>
#include <vector>

#include "refine/equalise/awq.h"
#include "refine/measure/hessian.h"
#include "runtime/session.h"

namespace octile {

/// A copy of at most a few thousand of the rows, with the rare huge ones scaled down. Such a row, as a language model
/// has for its first token, would otherwise outweigh all the others.
std::vector<float> tempered_rows(const Activation& activation, std::size_t width);

/// AWQ's factors, which the first rows choose, and the Hessian of the input once it is scaled by them.
class LayerInputs {
 public:
  /// `weights` are those whose columns may be scaled; with none, nothing is.
  LayerInputs(const Node& reader, std::size_t width, std::vector<ScaledMatrix> weights);

  void add(std::vector<float> rows);
  /// Call after the last `add`.
  void finish();
  /// By which each column of the weights is multiplied. Empty for none.
  const std::vector<float>& factors() const { return factors_; }
  /// Null if there were no rows.
  const Hessian* hessian() const { return hessian_ ? &*hessian_ : nullptr; }

  static std::size_t bytes(std::size_t width);

 private:
  void settle();
  void add_to_hessian(std::span<float> rows);

  const Node& reader_;
  std::size_t width_;
  std::vector<ScaledMatrix> weights_;
  std::vector<float> waiting_, factors_;
  std::optional<Hessian> hessian_;
};

}  // namespace octile
