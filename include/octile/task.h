#pragma once

#include <cstddef>
#include <string>
#include <utility>
#include <vector>

namespace octile {

/// A 95% confidence interval.
struct Interval {
  double low = 0;
  double high = 0;
};

/// How well a model answers its task.
struct TaskFigure {
  std::string name;    ///< of the task, such as "detect"
  std::string metric;  ///< such as "top-1 agreement"
  double value = 0;    ///< shares and mAP run from 0 to 100
  Interval interval;
  std::size_t samples = 0;
  std::string unit;                                    ///< such as "%" or "dB"; empty for a plain number
  std::vector<std::pair<std::string, double>> others;  ///< further metrics by name, such as "KL divergence"
  bool poor = false;                                   ///< bad enough to warn of
};

}  // namespace octile
