#include "refine/measure/attribution.h"

#include <gtest/gtest.h>

#include "support/models.h"

namespace octile {
namespace {

TEST(Attribution, ATensorThatChangesWidthHasTheLossOfItsNarrowQuantizer) {
  const Graph graph = text_model(17, "m (float[4] x) => (float[4] y) { y = Relu(x) }");
  const ValueId x = graph.find_value("x"), y = graph.find_value("y");
  const Placement placement{.sites = {{.value = x, .precision = Precision::int8, .group = 0},
                                      {.value = x, .precision = Precision::int16, .group = 1},
                                      {.value = y, .precision = Precision::int8, .group = 2}},
                            .groups = {{.sites = {0}}, {.sites = {1}}, {.sites = {2}}}};
  const std::vector<ErrorSource> sources = {{.group = 0}, {.group = 1}, {.group = 2}};

  const Sensitivity together = sensitivity_from(graph, placement, sources, std::vector<SourceRun>{{0, 3, 0.02}});
  EXPECT_NEAR(together.of_value[x], 0.01, 1e-6);
  EXPECT_NEAR(together.total(placement), 0.02, 1e-6);

  const Sensitivity apart =
      sensitivity_from(graph, placement, sources, std::vector<SourceRun>{{0, 1, 0.01}, {1, 1, 1e-5}, {2, 1, 0.03}});
  EXPECT_NEAR(apart.total(placement), 0.04, 1e-6);
}

}  // namespace
}  // namespace octile
