#pragma once

// A sketch as the range methods read it: the values of each bin spread evenly over it.

#include <cstddef>
#include <vector>

#include "calibrate/sketch.h"

namespace octile {

/// The magnitudes of the values of one sign.
class Side {
 public:
  /// Where a magnitude falls: the bins before `bin` are below it, and so is `fraction` of that one.
  struct Place {
    std::size_t bin = 0;
    double fraction = 0;
  };

  /// Of magnitudes, ascending.
  explicit Side(std::vector<Sketch::Bin> bins);

  const std::vector<Sketch::Bin>& bins() const { return bins_; }
  double count() const { return before_.back(); }
  double largest() const { return bins_.empty() ? 0 : bins_.back().high; }
  Place place_of(double magnitude) const;
  double count_below(double magnitude) const;

 private:
  std::vector<Sketch::Bin> bins_;
  std::vector<double> before_;
};

struct Distribution {
  static Distribution of(const Sketch& sketch);

  double count() const { return negative.count() + zeros + positive.count(); }
  double largest() const;
  /// The magnitude that has `rank` larger ones, counted from 0.
  double magnitude_at(double rank) const;
  /// The value that has `rank` smaller ones.
  double value_at(double rank) const;
  /// The values within the two magnitudes, and zero.
  Range window(double below, double above) const;

  Side negative, positive;
  double zeros = 0;
};

}  // namespace octile
