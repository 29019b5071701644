#pragma once

#include <filesystem>
#include <string>

#include "calibrate/statistics.h"
#include "graph/graph.h"
#include "octile/quantize.h"
#include "targets/target.h"

namespace octile {

struct ResultState {
  Options options;
  Target target;
  Graph prepared;  ///< the float model that the plan applies to
  Graph quantized;
  Plan plan;
  Report report;
  StatisticsData statistics;  ///< its kept samples are only those that the result was checked on
  std::string kmodel;         ///< for nncase's targets
};

}  // namespace octile
