#include "base/monitor.h"

#include "base/parallel.h"
#include "support/errors.h"

namespace octile {
namespace {

using testing::ElementsAre;
using testing::Field;

TEST(Monitor, AWarningIsPassedOnOnce) {
  std::vector<std::string> heard;
  Monitor monitor({.on_warning = [&](const std::string& message) { heard.push_back(message); }});
  for (const char* message : {"a", "b", "a"}) monitor.warn(message);
  monitor.note("quiet");
  EXPECT_THAT(heard, ElementsAre("a", "b"));
  EXPECT_EQ(monitor.warnings(), heard);
  EXPECT_THAT(monitor.notes(), ElementsAre("quiet"));
}

TEST(Monitor, ProgressFromManyThreadsArrivesInOrder) {
  std::vector<Progress> reports;
  Monitor monitor({.on_progress = [&](const Progress& progress) { reports.push_back(progress); }});
  {
    Stage stage(monitor, "Calibrating", 100, "sample");
    parallel_for(100, 4, [&](std::size_t) { stage.advance(); });
  }
  ASSERT_EQ(reports.size(), 102);
  for (std::size_t i = 0; i <= 100; ++i) {
    EXPECT_EQ(reports[i].done, i);
    EXPECT_FALSE(reports[i].finished);
  }
  EXPECT_TRUE(reports.back().finished);
}

TEST(Monitor, AStopEndsTheStageAndRefusesTheNext) {
  std::stop_source source;
  Monitor monitor({.stop = source.get_token()});
  Stage stage(monitor, "Calibrating");
  stage.advance();
  source.request_stop();
  error_of([&] { stage.advance(); }, ErrorKind::interrupted);
  error_of([&] { const Stage next(monitor, "Checking"); }, ErrorKind::interrupted);
}

TEST(Monitor, ARepeatedStageHasOneTime) {
  Monitor monitor;
  for (const char* name : {"a", "b", "a"}) const Stage stage(monitor, name);
  EXPECT_THAT(monitor.stage_times(), ElementsAre(Field(&StageTime::stage, "a"), Field(&StageTime::stage, "b")));
}

}  // namespace
}  // namespace octile
