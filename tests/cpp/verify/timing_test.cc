// The timer, on models that only move a made-up clock.

#include "verify/timing.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <functional>

#include "api/tune.h"
#include "support/models.h"
#include "verify/duel.h"

namespace octile {
namespace {

/// Milliseconds of one run, by the time in seconds at which it starts.
using Pace = std::function<double(double)>;

Pace steady(double ms) {
  return [ms](double) { return ms; };
}

struct FakeMachine {
  double wall = 0, cpu = 0;
  double share = 1;  ///< of the CPU that the process gets
  bool has_cpu_clock = true;
  int loaded = 0, most_loaded = 0, runs = 0;
};

class FakeModel final : public LoadedModel {
 public:
  FakeModel(FakeMachine& machine, Pace pace) : machine_(machine), pace_(std::move(pace)) {
    machine.most_loaded = std::max(machine.most_loaded, ++machine.loaded);
  }
  ~FakeModel() override { --machine_.loaded; }

  void feed(const Sample&) const override {
    const double seconds = pace_(machine_.wall) / 1000;
    machine_.cpu += seconds;
    machine_.wall += seconds / machine_.share;
    ++machine_.runs;
  }
  std::vector<Tensor> run(const Sample& sample) const override {
    feed(sample);
    return {};
  }
  std::string runtime() const override { return "fake"; }

 private:
  FakeMachine& machine_;
  Pace pace_;
};

class Timed : public testing::Test {
 protected:
  Contestant model(const Pace& in_float32, const Pace& by_default = nullptr) {
    return {[=, this](Floats floats) {
      return std::make_unique<FakeModel>(machine_, floats == Floats::float32 || !by_default ? in_float32 : by_default);
    }};
  }

  Verification race(Contestant floats, Contestant quantized, bool in_turns = true) {
    const auto now = [this] {
      return Lap{machine_.wall, machine_.has_cpu_clock ? std::optional(machine_.cpu) : std::nullopt};
    };
    Timer timer(graph_, random_sample(graph_), settings_, monitor_, {now, [this](int) { return free_share_; }});
    if (in_turns) {
      timer.time_both(std::move(floats), std::move(quantized));
    } else {
      timer.time_float(std::move(floats));
      timer.time_quantized(std::move(quantized));
    }
    Verification verification;
    timer.report(verification);
    return verification;
  }

  Graph graph_ = text_model(17, "g (float[1, 3, 8, 8] x) => (float[1, 3, 8, 8] y) { y = Relu(x) }");
  TimingSettings settings_{.seconds = 0.2};
  FakeMachine machine_;
  double free_share_ = 1;
  Monitor monitor_;
};

TEST_F(Timed, AQuietMachineGivesTheTrueTimesWithinItsAllowance) {
  const Verification found = race(model(steady(10)), model(steady(4)));
  EXPECT_NEAR(*found.float_ms, 10, 1e-6);
  EXPECT_NEAR(*found.speedup(), 2.5, 1e-6);
  EXPECT_EQ(found.speedup_over_float32(), found.speedup());
  EXPECT_FALSE(found.timing->noisy);
  EXPECT_EQ(found.timing->rounds, 5);
  EXPECT_EQ(found.timing->inputs, "1x3x8x8");
  EXPECT_LT(machine_.wall, 0.43);
}

TEST_F(Timed, ADuelResistsADriftingSpeedAndEndsEarlyWhenItIsClear) {
  const auto gain_of = [this](double share) {
    const double start = machine_.wall;
    const FakeModel holder(machine_, [=](double at) { return 10 + (10 * (at - start)); });
    const FakeModel challenger(machine_, [=](double at) { return share * (10 + (10 * (at - start))); });
    return duel(holder, challenger, {}, monitor_, {[this] { return Lap{machine_.wall}; }});
  };
  EXPECT_NEAR(gain_of(0.5), 2, 0.03);
  EXPECT_LT(machine_.wall, 0.15);
  EXPECT_NEAR(gain_of(1 / 1.05), 1.05, 0.015);
  EXPECT_GT(machine_.wall, 0.9);
}

TEST_F(Timed, TuningIsSuggestedWhereTheCostsPromisedMuchMore) {
  const Verification twice = race(model(steady(10)), model(steady(5)));
  EXPECT_FALSE(tuning_would_pay(3.3, twice));
  EXPECT_TRUE(tuning_would_pay(3.4, twice));
  const Verification level = race(model(steady(10)), model(steady(10)));
  EXPECT_FALSE(tuning_would_pay(1.15, level));
  EXPECT_TRUE(tuning_would_pay(1.25, level));
  EXPECT_FALSE(tuning_would_pay(3, race(model(steady(0.9)), model(steady(0.9)))));
}

TEST_F(Timed, AColdStartAndOneStallChangeNothing) {
  const auto stalling = [](double at) { return at == 0 ? 30.0 : at > 0.2 && at < 0.22 ? 25.0 : 10.0; };
  const Verification found = race(model(stalling), model(steady(5)));
  EXPECT_NEAR(*found.speedup(), 2, 1e-6);
  EXPECT_FALSE(found.timing->noisy);
}

TEST_F(Timed, ASlowdownThatHitsBothInTurnKeepsTheSpeedup) {
  const auto slowing = [](double ms) { return [ms](double at) { return at < 0.1 ? ms : 1.5 * ms; }; };
  const Verification found = race(model(slowing(4)), model(slowing(2)));
  EXPECT_NEAR(*found.speedup(), 2, 1e-6);
  EXPECT_FALSE(found.timing->noisy);
}

TEST_F(Timed, InterruptedRunsGoByCpuTimeAndAreFlagged) {
  machine_.share = 0.7;
  const Verification found = race(model(steady(10)), model(steady(4)));
  EXPECT_NEAR(*found.float_ms, 10, 1e-6);
  EXPECT_TRUE(found.timing->busy && found.timing->noisy);
  machine_.share = 0.8;
  EXPECT_FALSE(race(model(steady(10)), model(steady(4))).timing->noisy);
}

TEST_F(Timed, WithoutACpuClockLongWaitsAreFlagged) {
  machine_.has_cpu_clock = false;
  EXPECT_FALSE(race(model(steady(2)), model(steady(1))).timing->noisy);
  const auto waiting = [this](double) { return machine_.runs % 3 == 0 ? 12.0 : 2.0; };
  EXPECT_TRUE(race(model(waiting), model(steady(1))).timing->busy);
}

TEST_F(Timed, SeveralThreadsAreFlaggedWhenTheirCoresAreTaken) {
  settings_.threads = 4;
  EXPECT_FALSE(race(model(steady(10)), model(steady(4))).timing->noisy);
  free_share_ = 0.5;
  EXPECT_TRUE(race(model(steady(10)), model(steady(4))).timing->noisy);
}

TEST_F(Timed, ASpeedupThatDoesNotRepeatIsFlaggedPastATenth) {
  for (const auto& [later_ms, noisy] : {std::pair{4.3, false}, {4.6, true}}) {
    machine_ = {};
    const auto once_quick = [ms = later_ms](double at) { return at < 0.06 ? 4 : ms; };
    const Timing timing = *race(model(steady(10)), model(once_quick)).timing;
    EXPECT_NEAR(timing.spread, 1 - (4 / later_ms), 1e-6);
    EXPECT_EQ(timing.noisy, noisy);
    EXPECT_FALSE(timing.busy);
  }
}

TEST_F(Timed, TheBaselineIsTheFloatModelAsLoadedByDefault) {
  settings_.float_type = "bf16";
  for (const bool in_turns : {true, false}) {
    machine_ = {};
    const Verification found = race(model(steady(18), steady(7)), model(steady(11), steady(10)), in_turns);
    EXPECT_NEAR(*found.speedup(), 0.7, 1e-6);
    EXPECT_NEAR(*found.speedup_over_float32(), 1.8, 1e-6);
    EXPECT_EQ(machine_.most_loaded, in_turns ? 2 : 1);
  }
}

TEST_F(Timed, ASlowModelRunsOnlyTwiceAndAVerySlowOneOnce) {
  EXPECT_NEAR(*race(model(steady(4200)), model(steady(2100)), false).speedup(), 2, 1e-6);
  EXPECT_EQ(machine_.runs, 2);
  settings_.seconds = 0.1;
  EXPECT_NEAR(*race(model(steady(1900)), model(steady(1900)), false).speedup(), 1, 1e-6);
  EXPECT_EQ(machine_.runs, 2 + 4);
}

TEST_F(Timed, AResultWithNothingQuantizedGainsNothing) { EXPECT_EQ(race(model(steady(3)), {}).speedup(), 1.0); }

TEST(DecodingStep, IsTheLastTokenWithTheRestInTheCache) {
  const Graph decoder = text_model(17, R"(
    g (int64[B, T] input_ids, int64[B, A] attention_mask, int64[B, T] position_ids, bool[1] use_cache_branch,
       float[B, 2, P, 4] past_key) => (float[B, 2, P, 4] present_key) { present_key = Identity(past_key) })");
  Sample prompt = {{"input_ids", Tensor::of({2, 3}, std::vector<std::int64_t>{7, 8, 9, 4, 5, 6})},
                   {"attention_mask", Tensor::of({2, 3}, std::vector<std::int64_t>(6, 1))},
                   {"position_ids", Tensor::of({2, 3}, std::vector<std::int64_t>{0, 1, 2, 0, 1, 2})},
                   {"use_cache_branch", converted(Tensor::of({1}, std::vector<float>{0}), DataType::boolean)},
                   {"past_key", Tensor::allocate(DataType::float32, {2, 2, 0, 4})}};
  const DecodingStep step = step_to_time(decoder, prompt).value();
  EXPECT_EQ(step.cached_tokens, 2);
  EXPECT_EQ(to_floats(step.sample.at("input_ids")), (std::vector<float>{9, 6}));
  EXPECT_EQ(to_floats(step.sample.at("position_ids")), (std::vector<float>{2, 2}));
  EXPECT_EQ(to_floats(step.sample.at("use_cache_branch")), std::vector<float>{1});
  EXPECT_EQ(step.sample.at("attention_mask").shape(), (Shape{2, 3}));
  EXPECT_EQ(step.sample.at("past_key").shape(), (Shape{2, 2, 2, 4}));
  prompt.erase("past_key");
  EXPECT_FALSE(step_to_time(decoder, prompt));
}

}  // namespace
}  // namespace octile
