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

/// Between -100 and 100.
double decibels(double signal, double noise);

/// A slice of a concatenated output. Large boxes would hide the loss of small scores beside them.
struct OutputPart {
  std::string name;
  int axis = 0;
  std::int64_t first = 0;
  std::int64_t count = 0;
};

/// Sums, over samples, the differences between a model's outputs and the float model's.
class Fidelity {
 public:
  explicit Fidelity(const Graph& model);

  void add(const Outputs& reference, const Outputs& measured);

  std::vector<OutputFidelity> outputs() const;
  /// Of the worst output, taken whole.
  double sqnr_db() const;
  /// Noise over signal, summed over outputs, with the mean over its parts for a concatenated one. Independent sources
  /// of error add up in it, and the worst output leads it.
  double loss() const;

 private:
  struct Tally {
    std::string name;
    std::vector<OutputPart> parts;
    ErrorSums whole;
    std::vector<ErrorSums> part_sums;
    std::size_t rows = 0;
    std::size_t rows_agreeing = 0;
    std::size_t tokens = 0;
    double divergence = 0;
  };
  static void add_parts(Tally& tally, const Shape& shape, std::span<const float> reference,
                        std::span<const float> measured);
  static void add_scores(Tally& tally, const Shape& shape, std::span<const float> reference,
                         std::span<const float> measured);

  std::vector<Tally> tallies_;
  bool takes_tokens_ = false;
};

}  // namespace octile
