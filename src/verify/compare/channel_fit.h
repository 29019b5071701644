#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "runtime/session.h"

namespace octile {

/// Equalisation changes a tensor to value * factor + offset, by channel, and keeps its name. This finds such a change
/// by least squares, so that it is not taken for error.
class ChannelFit {
 public:
  /// Takes in one more pair of tensors, and adopts a change if it lowers the error by `least_gain_db`.
  void learn(const Activation& exact, std::span<const float> changed, double least_gain_db);

  bool found() const { return !lines_.empty(); }
  /// `out` has the size of `in`, and may be the same memory.
  void apply(const Activation& in, std::span<float> out) const;
  void undo(const Activation& in, std::span<float> out) const;

 private:
  /// Over pairs of an exact value x and a changed value y.
  struct Sums {
    double count = 0, x = 0, y = 0, xx = 0, xy = 0, yy = 0;
  };
  /// Through the point (x, y).
  struct Line {
    float factor = 1, inverse = 1, x = 0, y = 0;
  };
  struct Candidate {
    std::vector<Line> lines;
    double noise = 0;
  };
  static Candidate solve(const std::vector<Sums>& channels, bool with_offsets);
  template <typename Function>
  void transform(const Activation& in, std::span<float> out, Function function) const;

  std::array<std::vector<Sums>, 2> sums_;  // for channels along the second axis, and along the last
  std::array<bool, 2> varies_{};           // the axis is not of one size in all samples
  std::size_t side_ = 0;
  std::vector<Line> lines_;  // by channel
};

}  // namespace octile
