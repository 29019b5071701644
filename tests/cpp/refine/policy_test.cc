#include "refine/policy.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>

#include "options/recipe.h"
#include "refine/steps.h"

namespace octile {
namespace {

using testing::Contains;
using testing::Field;
using testing::Not;

TEST(Gain, IsAcceptedOnlyBeyondChance) {
  using enum Acceptance;
  const struct {
    const char* what;
    std::vector<double> gains;
    double pooled;
    Acceptance acceptance;
    bool accepted;
  } cases[] = {
      {"a steady gain", {1, 1.2, 0.8, 1}, 1, if_better, true},
      {"the same mean, scattered", {5, -3, 4, -2}, 1, if_better, false},
      {"a small gain on many samples", std::vector<double>(32, 0.11), 0.1, if_better, true},
      {"next to nothing on many samples", std::vector<double>(32, 0.09), 0.1, if_better, false},
      {"one sample, within the usual spread", {0.6}, 0.6, if_better, false},
      {"one sample, beyond it", {0.7}, 0.7, if_better, true},
      {"a loss", {-1, -1, -1}, -1, if_better, false},
      {"a close call, a little worse at worst", {0.9, 0.9, 0.9}, -2.9, if_better, true},
      {"a close call, much worse at worst", {0.9, 0.9, 0.9}, -3.1, if_better, false},
      {"a clear gain, much worse at worst", {1.1, 1.1, 1.1}, -3.1, if_better, true},
      {"rounding, a loss within twice the chance", {-1.2}, -1.2, unless_worse, true},
      {"rounding, a loss beyond it", {-1.4}, -1.4, unless_worse, false},
      {"rounding, a steady small loss", std::vector<double>(32, -0.2), -0.2, unless_worse, false},
      {"clipping, worse at worst", {2, 2, 2}, -0.1, if_never_worse, false},
      {"clipping, better at worst", {2, 2, 2}, 0.1, if_never_worse, true},
  };
  for (const auto& each : cases) {
    const Score before{.sample_db = std::vector<double>(each.gains.size())},
        after{.task_db = each.pooled, .sample_db = each.gains};
    EXPECT_EQ(gain_of(before, after, each.acceptance).accepted, each.accepted) << each.what;
  }
}

TEST(Lifts, NeedAClearTrialOrAClearPromiseThatItAgreesWith) {
  EXPECT_TRUE(lifts_are_confirmed(0.2, {true, 0.5}));
  EXPECT_TRUE(lifts_are_confirmed(1.1, {false, 0.11}));
  EXPECT_FALSE(lifts_are_confirmed(0.9, {false, 0.5}));
  EXPECT_FALSE(lifts_are_confirmed(5, {false, 0.09}));
}

TEST(Activations, StayFloatWhereIntegersGainNoSureSpeed) {
  EXPECT_TRUE(is_better_in_float(1.09, 34.9, 0));
  EXPECT_FALSE(is_better_in_float(1.09, 35.1, 0));
  EXPECT_FALSE(is_better_in_float(1.11, 20, -0.9));
  EXPECT_TRUE(is_better_in_float(1.19, 20, -1.1));
  EXPECT_FALSE(is_better_in_float(1.21, 20, -9));
}

TEST(Probes, AreForcedOnlyForAPoorResultOrANeed) {
  EXPECT_EQ(fewest_probe_trials(15.1, 4, false), 0);
  EXPECT_EQ(fewest_probe_trials(14.9, 4, false), 16);
  EXPECT_EQ(fewest_probe_trials(6.1, 3, false), 0);
  EXPECT_EQ(fewest_probe_trials(5.9, 0, false), 16);
  EXPECT_EQ(fewest_probe_trials(50, 0, true), 16);
}

TEST(Probes, TraceSmallerErrorsWhereLiftsAreCheap) {
  EXPECT_EQ(least_share_to_trace(1, 2, 51), 0.2);
  EXPECT_EQ(least_share_to_trace(1, 2, 49), 0.5);
}

/// What a lift adds to the unlifted result, with all earlier lifts: decibels, and shares of its time and size.
struct Added {
  double db = 0, time = 0, size = 0;
};

std::vector<Lift> lifts_adding(const std::vector<Added>& added, double bytes = 1e7) {
  std::vector<Lift> lifts = {{.loss = 1, .time = 1, .bytes = bytes}};
  for (const Added& each : added)
    lifts.push_back({.loss = std::pow(10, -each.db / 10), .time = 1 + each.time, .bytes = bytes * (1 + each.size)});
  return lifts;
}

TEST(Lifts, StopAtTheKnee) {
  const struct {
    const char* what;
    double db, speedup;
    std::vector<Added> added;
    std::size_t count;
  } cases[] = {
      {"nothing for an ample result", 42.1, 2, {{9, 0}}, 0},
      {"a free gain below that", 41.9, 2, {{9, 0}}, 1},
      {"half a bit for a result of high fidelity", 35.1, 2, {{3.1, 0}}, 1},
      {"and no less", 35.1, 2, {{2.9, 0}}, 0},
      {"which is not asked below that", 34.9, 2, {{2.9, 0}}, 1},
      {"a lift must gain a tenth of a decibel", 30, 2, {{0.11, 0}, {0.19, 0}}, 1},
      {"time costs 25 dB for all of it", 30, 2, {{0.9, 0.03}, {1.2, 0.039}}, 1},
      {"size costs 4 dB for all of it", 30, 2, {{0.6, 0, 0.1}, {1.0, 0, 0.2}}, 1},
      {"at most 4% of the time", 30, 2, {{3, 0.039}, {9, 0.041}}, 1},
      {"at most 25% of the size", 30, 2, {{3, 0, 0.24}, {9, 0, 0.26}}, 1},
      {"8% under 20 dB, for lifts that pay", 16, 2, {{3, 0.079}, {9, 0.081}}, 1},
      {"8% for a poor result, whatever it gains", 12, 2, {{0.1, 0.079}, {2, 0.081}}, 1},
      {"anything for a ruined one", 5, 2, {{2, 0.5}, {5.1, 0.9}, {9, 1}}, 2},
      {"anything up to 35 dB if it gains no speed", 20, 1.09, {{5, 0.1}, {15.1, 0.2}, {20, 0.3}}, 2},
      {"only up to 25 dB past half of float's size", 20, 1.09, {{4, 0, 0.9}, {5.1, 0, 1.1}, {15, 0, 1.2}}, 2},
      {"but not if it gains a tenth", 20, 1.11, {{5, 0.1}, {15.1, 0.2}}, 0},
  };
  for (const auto& each : cases)
    EXPECT_EQ(lifts_to_knee(lifts_adding(each.added), each.db, each.speedup), each.count) << each.what;
  EXPECT_EQ(lifts_to_knee(lifts_adding({{9, 0, 0.49}, {15, 0, 0.51}}, 1e6), 20, 2), 1)
      << "a small model may grow by 0.5 MB";
}

TEST(Lifts, GoPastTheKneeOnlyForALargeGain) {
  const struct {
    const char* what;
    double db, speedup;
    std::vector<Added> added;
    std::size_t count;
  } cases[] = {
      {"7 dB for a tenth of the time", 18, 2, {{7.1, 0.1}}, 1},
      {"and no less", 18, 2, {{6.9, 0.1}}, 0},
      {"at least one bit", 18, 2, {{5.9, 0}}, 0},
      {"2 dB for a tenth if it is poor", 14, 2, {{6.1, 0.3}}, 1},
      {"and no less there", 14, 2, {{6.1, 0.31}}, 0},
      {"not for a good result", 25, 2, {{20, 0.1}}, 0},
      {"no further than a good result", 18, 2, {{8, 0.05}, {20, 0.06}}, 1},
      {"only while it stays faster than float", 18, 1.2, {{20, 0.1}}, 0},
  };
  for (const auto& each : cases)
    EXPECT_EQ(lifts_for_large_gain(lifts_adding(each.added), 0, each.db, each.speedup), each.count) << each.what;
}

TEST(Lifts, KeepHalfOfTheGainInSpeed) {
  EXPECT_EQ(lifts_within_half_gain(lifts_adding({{1, 0.49}, {2, 0.51}}), 2), 1);
  EXPECT_EQ(lifts_within_half_gain(lifts_adding({{1, 0.1}}), 0.9), 0) << "there is no gain to spend";
}

TEST(Lifts, SpendABudgetWhileTheyPay) {
  const LiftBudget any{.lifted = 1};
  EXPECT_EQ(lifts_within_budget(lifts_adding({{1.1, 0.1}, {2, 0.2}}), 20, any, false), 1) << "10 dB for all the time";
  EXPECT_EQ(lifts_within_budget(lifts_adding({{0.9, 0.1}}), 20, any, false), 0);
  EXPECT_EQ(lifts_within_budget(lifts_adding({{0.21, 0.1}, {0.4, 0.2}}), 20, any, true), 1) << "2 dB if it was given";
  EXPECT_EQ(lifts_within_budget(lifts_adding({{2.1, 0}, {9, 0}}), 40, any, true), 1) << "no further than ample";
  std::vector<Lift> lifts = lifts_adding({{3, 0}, {9, 0}});
  lifts[1].lifted = 0.19;
  lifts[2].lifted = 0.21;
  EXPECT_EQ(lifts_within_budget(lifts, 20, {.lifted = 0.2}, true), 1);
}

Recipe recipe_of(const Options& options, bool has_data = true) {
  return recipe_for(options, target_for(options), has_data);
}

TEST(Allowance, SharesOutTheSamplesAndTheWork) {
  constexpr Workload kSmall{1e7, 20, 8, 1e5, 128}, kResNet{4e9, 120, 54, 2.5e7, 128}, kSlow{8e11, 900, 150, 9e7, 4};
  constexpr std::uint64_t kAmple = 8'000'000'000;
  const struct {
    Effort effort;
    Workload workload;
    std::size_t kept;
    std::size_t checking, judging, fitting, probes;
  } cases[] = {
      {Effort::quick, kSmall, 8, 8, 1, 1, 0},           {Effort::quick, kResNet, 8, 3, 1, 1, 0},
      {Effort::standard, kSmall, 128, 32, 8, 20, 1373}, {Effort::standard, kSmall, 1, 1, 1, 1, 1373},
      {Effort::standard, kResNet, 128, 10, 6, 12, 48},  {Effort::thorough, kResNet, 128, 32, 32, 64, 733},
      {Effort::standard, kSlow, 4, 1, 1, 1, 0},         {Effort::thorough, kSlow, 4, 1, 1, 2, 14},
  };
  for (const auto& each : cases) {
    const Allowance got = allowance_for(each.workload, recipe_of({.effort = each.effort}).budget, each.kept, kAmple);
    EXPECT_EQ(std::tuple(got.checking, got.judging, got.fitting, got.probes),
              std::tuple(each.checking, each.judging, each.fitting, each.probes))
        << name_of(each.effort) << " with " << each.workload.products;
  }
  EXPECT_EQ(allowance_for(kSmall, recipe_of({.min_sqnr = 30}).budget, 128, kAmple).judging, 32) << "for a stated need";
}

TEST(Allowance, AffordsTrialsUnlessAModelIsSlowToRunOrToLoad) {
  const auto affordable = [](const Workload& workload) {
    return allowance_for(workload, recipe_of({}).budget, 4, 8'000'000'000).affordable;
  };
  EXPECT_TRUE(affordable({.products = 2.9e10, .layers = 100}));
  EXPECT_FALSE(affordable({.products = 3.1e10, .layers = 100}));
  EXPECT_TRUE(affordable({.nodes = 4400, .layers = 100}));
  EXPECT_FALSE(affordable({.nodes = 4500, .layers = 100}));
  EXPECT_TRUE(affordable({.nodes = 9000, .layers = 100, .weights = 1e8})) << "a large model is allowed more";
}

TEST(Workload, IsBriefUntilItsRunsRepayAnotherLayout) {
  constexpr Workload kDense{.kernel_weights = 1e7, .kernel_outputs = 2e6};
  EXPECT_TRUE(kDense.is_brief(39));
  EXPECT_FALSE(kDense.is_brief(41));
  constexpr Workload kDeep{.nodes = 1000, .kernel_outputs = 1e6};
  EXPECT_TRUE(kDeep.is_brief(23));
  EXPECT_FALSE(kDeep.is_brief(25));
}

TEST(Recipe, LeavesOutTheStepsThatTheOptionsTurnOff) {
  const auto step = [](auto apply) { return Contains(Field(&Recipe::Step::apply, apply)); };
  const struct {
    Outcomes (*apply)(Draft&, Evidence&);
    Options with, without;
  } cases[] = {
      {steps::smoothquant_and_gptq, {}, {.effort = Effort::quick}},
      {steps::smoothquant, {.without = {Refinement::rounding}}, {}},
      {steps::smoothquant, {.target = "npu", .weights = Weights::int4}, {.target = "npu"}},
      {steps::clip_ranges_after_repair, {}, {.without = {Refinement::repair}}},
      {steps::gptq, {.effort = Effort::thorough}, {.without = {Refinement::rounding}}},
      {steps::spare_slow, {.mode = Mode::fixed}, {.mode = Mode::dynamic}},
      {steps::use_dynamic_ranges, {}, {.mode = Mode::fixed}},
      {steps::clip_ranges, {.target = "tensorrt"}, {.target = "tensorrt", .activations = Activations::fp8}},
      {steps::mix_precisions, {}, {.quantize_all = true}},
      {steps::mix_precisions, {.target = "npu"}, {.target = "k230"}},
      {steps::round_in_parts, {.mode = Mode::weights8}, {.mode = Mode::weights8, .effort = Effort::quick}},
      {steps::spend_bits,
       {.mode = Mode::weights4, .effort = Effort::quick, .max_bits = 6},
       {.mode = Mode::weights4, .effort = Effort::quick}},
  };
  for (const auto& each : cases) {
    EXPECT_THAT(recipe_of(each.with).steps, step(each.apply)) << &each - cases;
    EXPECT_THAT(recipe_of(each.without).steps, Not(step(each.apply))) << &each - cases;
  }
  EXPECT_THAT(recipe_of({.mode = Mode::weights4}, false).steps, Not(step(steps::round_in_parts)));
}

TEST(Storage, IsHarmlessWithinADecibelOrAboveHighFidelity) {
  const auto harmless = [](double before, double after, const Needs& needs = {}) {
    return is_harmless({before, before}, {after, after}, needs);
  };
  EXPECT_TRUE(harmless(20, 19.1));
  EXPECT_FALSE(harmless(20, 18.9));
  EXPECT_TRUE(harmless(100, 35.1));
  EXPECT_FALSE(harmless(100, 34.9));
  EXPECT_TRUE(harmless(100, 41.1, {.min_sqnr = 40}));
  EXPECT_FALSE(harmless(100, 40.9, {.min_sqnr = 40}));
}

}  // namespace
}  // namespace octile
