#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "graph/graph.h"
#include "kernels/compare.h"
#include "octile/report.h"

namespace octile {

/// Below these, an output or a part of one is called poor.
inline constexpr double kPoorDb = 15, kPoorPartDb = 8;

using Outputs = std::vector<Tensor>;

inline constexpr double kUnchangedDb = 100;
/// The divergence that a row of scores with a NaN counts as.
inline constexpr double kMostNats = 60;

/// Between -100 and 100.
double decibels(double signal, double noise);

/// A slice of a concatenated output. Large boxes would hide the loss of small scores beside them.
struct OutputPart {
  std::string name;
  int axis = 0;
  std::int64_t first = 0;
  std::int64_t count = 0;
};

/// The slices that the graph joins into an output. None if it is not joined.
std::vector<OutputPart> joined_parts(const Graph& graph, ValueId output);

/// For float32 tensors of one shape. Empty if the parts do not cover their axis.
std::vector<ErrorSums> compare_parts(std::span<const OutputPart> parts, const Tensor& reference,
                                     const Tensor& measured);

/// For float32 tensors. Where one is longer, what has no counterpart is all error.
ErrorSums compare_whole(const Tensor& reference, const Tensor& measured);

/// Sums, over samples, the differences between a model's outputs and the float model's.
class Fidelity {
 public:
  explicit Fidelity(const Graph& model);

  /// Replaces the parts that the graph shows. Call it before `add`.
  void set_parts(std::size_t output, std::vector<OutputPart> parts);
  void add(const Outputs& reference, const Outputs& measured);

  std::vector<OutputFidelity> outputs() const;
  /// Of the worst output, taken whole.
  double sqnr_db() const;
  /// Noise over signal, summed over outputs, with the mean over its parts for a concatenated one. Independent sources
  /// of error add up in it, and the worst output leads it.
  double loss() const;

 private:
  struct OutputSums {
    std::string name;
    std::vector<OutputPart> parts;
    ErrorSums whole;
    std::vector<ErrorSums> part_sums;
    bool compared = false;
    std::size_t rows = 0;
    std::size_t rows_agreeing = 0;
    std::size_t tokens = 0;
    double divergence = 0;
  };
  static void add_scores(OutputSums& tally, const Shape& shape, std::span<const float> reference,
                         std::span<const float> measured);

  std::vector<OutputSums> sums_;
  bool takes_tokens_ = false;
};

}  // namespace octile
