#pragma once

#include <filesystem>
#include <string>

#include "api/sources.h"
#include "backends/backend.h"
#include "calibrate/statistics.h"
#include "graph/graph.h"
#include "octile/quantize.h"
#include "targets/target.h"

namespace octile {

struct ResultState {
  ResultSources sources;
  Options options;
  Target target;
  Graph prepared;  ///< the float model that the plan applies to
  Artifact artifact;
  Plan plan;
  Report report;
  StatisticsData statistics;  ///< its kept samples are only those that the result was checked on
};

}  // namespace octile
