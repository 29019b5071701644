#include "calibrate/sketch.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <random>

#include "calibrate/channels.h"

namespace octile {
namespace {

using Floats = std::vector<float>;
using Limits = std::numeric_limits<float>;
using testing::ElementsAre;

/// Calls of very different scales and sizes.
std::vector<Floats> mixed_calls(std::mt19937& random, std::size_t multiple, int octaves) {
  std::normal_distribution<float> normal;
  std::vector<Floats> calls(12);
  for (Floats& call : calls) {
    const int exponent = static_cast<int>(random() % (2 * octaves)) - octaves;
    call.resize(multiple * (random() % (3000 / multiple)));
    for (float& value : call) value = random() % 5 == 0 ? -0.0F : std::ldexp(normal(random), exponent);
  }
  return calls;
}

TEST(Sketch, IsTheSameForAnyOrderOrSharding) {
  std::mt19937 random(1);
  for (int round = 0; round < 20; ++round) {
    std::vector<Floats> calls = mixed_calls(random, 1, round % 2 == 0 ? 12 : 120);
    calls.push_back({Limits::quiet_NaN(), Limits::denorm_min(), round % 3 == 0 ? Limits::lowest() : 0});
    Floats all;
    for (const Floats& call : calls) all.insert(all.end(), call.begin(), call.end());
    Sketch whole, merged;
    whole.add(all);
    std::ranges::shuffle(calls, random);
    std::vector<Sketch> shards(4);
    for (const Floats& call : calls) shards[random() % shards.size()].add(call);
    for (const Sketch& shard : shards) merged.merge(shard);
    ASSERT_TRUE(merged == whole);
    ASSERT_TRUE(Sketch::restore(whole.state()) == whole);

    std::erase_if(all, [](float value) { return value == 0 || !std::isfinite(value); });
    std::ranges::sort(all);
    std::size_t next = 0;
    for (const Sketch::Bin& bin : whole.bins()) {
      ASSERT_GE(all.at(next), bin.low);
      next += bin.count;
      ASSERT_LE(all.at(next - 1), bin.high);
    }
    ASSERT_EQ(next, all.size());
  }
}

TEST(Sketch, CountsSpecialValuesWithOrWithoutAHistogram) {
  for (const bool histogram : {false, true}) {
    Sketch sketch(histogram);
    EXPECT_EQ(sketch.extremes(), (Range{0, 0}));
    sketch.add(Floats{-0.0F, 0, Limits::infinity(), Limits::quiet_NaN(), 2.5F, Limits::lowest()});
    EXPECT_EQ(sketch.count(), 4);
    EXPECT_EQ(sketch.zeros(), 2);
    EXPECT_EQ(sketch.non_finite(), 2);
    EXPECT_EQ(sketch.extremes(), (Range{Limits::lowest(), 2.5F}));
    EXPECT_EQ(sketch.bins().size(), histogram ? 2 : 0);
  }
}

TEST(Sketch, GrowsThroughEveryOctaveInOneCall) {
  Floats values;
  for (int exponent = -140; exponent < 128; ++exponent) values.insert(values.end(), 1100, std::ldexp(1.5F, exponent));
  Sketch rising, falling;
  rising.add(values);
  std::ranges::reverse(values);
  falling.add(values);
  EXPECT_TRUE(rising == falling);
}

TEST(Sketch, CountsPastFourBillion) {
  Sketch sketch;
  sketch.add(Floats{1, 1, 1, -2});
  for (int i = 0; i < 33; ++i) sketch.merge(Sketch(sketch));
  sketch.add(Floats{1, 1e6F});
  ASSERT_EQ(sketch.bins().size(), 3);
  EXPECT_EQ(sketch.bins()[1].count, (std::uint64_t{3} << 33) + 1);
  EXPECT_TRUE(Sketch::restore(sketch.state()) == sketch);
}

TEST(Sketch, LosesItsHistogramToValuesThatHaveNone) {
  Sketch full, bare(false);
  full.add(Floats{1});
  full.merge(bare);
  EXPECT_TRUE(full.has_histogram());
  bare.add(Floats{-3});
  full.merge(bare);
  EXPECT_FALSE(full.has_histogram());
  EXPECT_EQ(full.extremes(), (Range{-3, 1}));
}

TEST(Sketch, RefusesAnImpossibleState) {
  Sketch sketch;
  sketch.add(Floats{0, 1, 3});
  const auto restores = [&](auto change) {
    Sketch::State state = sketch.state();
    change(state);
    return Sketch::restore(state).has_value();
  };
  EXPECT_TRUE(restores([](auto&) {}));
  EXPECT_FALSE(restores([](auto& state) { ++state.count; }));
  EXPECT_FALSE(restores([](auto& state) { state.census.high = 2.5F; }));
  EXPECT_FALSE(restores([](auto& state) { state.census.low = -1; }));
  EXPECT_FALSE(restores([](auto& state) { state.counts.pop_back(); }));
}

TEST(ChannelSketch, FollowsTheAxis) {
  const Floats values{1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12};
  ChannelSketch first(1), last(-1);
  EXPECT_FALSE(first.usable());
  first.add(values, Shape{2, 2, 3});
  last.add(values, Shape{2, 2, 3});
  EXPECT_THAT(first.extremes(), ElementsAre(Range{1, 9}, Range{4, 12}));
  EXPECT_THAT(first.means(), ElementsAre(5, 8));
  EXPECT_THAT(last.means(), ElementsAre(5.5, 6.5, 7.5));
  EXPECT_THAT(last.variances(), ElementsAre(11.25, 11.25, 11.25));
}

TEST(ChannelSketch, KeepsASmallVarianceBesideALargeMean) {
  ChannelSketch sketch(0);
  for (int call = 0; call < 100; ++call) sketch.add(Floats{10000.25F, 9999.75F, 3e-6F, 1e-6F}, Shape{2, 2});
  EXPECT_THAT(sketch.variances(), ElementsAre(0.0625F, testing::FloatNear(1e-12F, 1e-16F)));
}

TEST(ChannelSketch, IsTheSameForAnyOrderOrSharding) {
  std::mt19937 random(1);
  for (int round = 0; round < 10; ++round) {
    std::vector<Floats> calls = mixed_calls(random, 20, 20);
    const auto shape_of = [](const Floats& call) { return Shape{static_cast<std::int64_t>(call.size() / 20), 20}; };
    ChannelSketch whole, merged;
    for (const Floats& call : calls) whole.add(call, shape_of(call));
    std::ranges::shuffle(calls, random);
    std::vector<ChannelSketch> shards(4);
    for (const Floats& call : calls) shards[random() % shards.size()].add(call, shape_of(call));
    for (const ChannelSketch& shard : shards) merged.merge(shard);
    ASSERT_TRUE(whole.usable());
    ASSERT_TRUE(merged == whole);
  }
}

TEST(ChannelSketch, StaysUnusableOnceSpoilt) {
  const std::pair<Floats, Shape> spoilers[] = {
      {{1, 2, 3}, {1, 3}}, {{1, Limits::quiet_NaN()}, {1, 2}}, {{1, -Limits::infinity()}, {1, 2}}, {{1, 2}, {2}}};
  for (const auto& [values, shape] : spoilers) {
    ChannelSketch sketch;
    sketch.add(Floats{1, 2}, Shape{1, 2});
    ChannelSketch sound = sketch;
    sketch.add(values, shape);
    sketch.add(Floats{1, 2}, Shape{1, 2});
    EXPECT_FALSE(sketch.usable());
    sound.merge(sketch);
    EXPECT_FALSE(sound.usable());
  }
}

}  // namespace
}  // namespace octile
