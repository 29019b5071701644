#include "calibrate/statistics_file.h"

#include <limits>
#include <random>

#include "../../fuzz/statistics_fuzzer.h"
#include "base/files.h"
#include "support/errors.h"

namespace octile {
namespace {

using Floats = std::vector<float>;
using testing::AllOf;
using testing::ElementsAre;
using testing::Field;
using testing::HasSubstr;

/// What calibrating on these items gives, keeping two.
StatisticsData shard(const std::vector<std::size_t>& items) {
  StatisticsData data{.model = "f00d", .preprocessing = "imagenet", .samples = items.size(), .runs = items.size()};
  data.items["photos"] = items;
  data.values["input:0"].channels.emplace(-1);
  data.values["mask"].sketch = Sketch(false);
  for (const std::size_t item : items) {
    const auto x = static_cast<float>(item);
    const Floats values{x / 8, -1.5F, 0, 100 - (x * x)};
    data.values["input:0"].sketch.add(values);
    data.values["input:0"].channels->add(values, Shape{2, 2});
    data.values["mask"].sketch.add(Floats{0, -std::numeric_limits<float>::infinity()});
    data.values["dead"].sketch.add(Floats{0});
    for (auto& [name, value] : data.values) ++value.calls;
    if (data.kept.size() == 2) continue;
    data.kept.push_back(
        {item, {{"input:0", Tensor::of({2, 2}, values)}, {"rate", Tensor::scalar<std::int64_t>(16000)}}});
  }
  return data;
}

std::string error_of_decoding(const std::string& bytes) {
  return error_of([&] { decode_statistics(bytes, "a.stats"); });
}

TEST(StatisticsFile, ReadsVersionOne) {
  const MappedFile file("tests/data/version1.stats");
  const StatisticsData data = decode_statistics(file.text(), "version1.stats"), expected = shard({1, 4, 300});
  EXPECT_EQ(data.model, "f00d");
  EXPECT_EQ(data.preprocessing, "imagenet");
  EXPECT_EQ(data.samples, 3);
  EXPECT_EQ(data.items, expected.items);
  EXPECT_EQ(data.values.at("input:0").sketch.extremes(), (Range{-89900, 99}));
  for (const auto& [name, value] : expected.values) {
    EXPECT_TRUE(data.values.at(name).sketch == value.sketch) << name;
    EXPECT_TRUE(data.values.at(name).channels == value.channels) << name;
    EXPECT_EQ(data.values.at(name).calls, 3);
  }
  ASSERT_EQ(data.kept.size(), 2);
  EXPECT_THAT(data.kept[1].sample.at("input:0").values<float>(), ElementsAre(0.5, -1.5, 0, 84));
  EXPECT_EQ(encode_statistics(expected), file.text());
}

TEST(StatisticsFile, RefusesOtherNewerAndDamagedFiles) {
  const std::string bytes = encode_statistics(shard({1}));
  EXPECT_THAT(error_of_decoding("TRT-100300"), AllOf(HasSubstr("a.stats"), HasSubstr("not a statistics file")));
  EXPECT_THAT(error_of_decoding(std::string(bytes).replace(8, 1, "\x02")), HasSubstr("Upgrade"));
  EXPECT_THAT(error_of_decoding(bytes + "\n"), HasSubstr("damaged"));
  for (std::size_t i = 12; i < bytes.size(); ++i) {
    std::string flipped = bytes;
    flipped[i] ^= 1;
    ASSERT_THAT(error_of_decoding(flipped), HasSubstr("checksum"));
    ASSERT_THAT(error_of_decoding(bytes.substr(0, i)), HasSubstr("damaged"));
  }
}

TEST(StatisticsFile, SurvivesMutationsBehindAGoodChecksum) {
  const std::string bytes = encode_statistics(shard({1, 4, 300}));
  std::mt19937 random(1);
  int decoded = 0;
  for (int round = 0; round < 3000; ++round) {
    std::string mutated = bytes;
    for (auto edits = 1 + (random() % 3); edits > 0; --edits) {
      const std::size_t removed = random() % 8 == 0 ? random() % 4 : 1, added = random() % 8 == 0 ? random() % 11 : 1;
      const auto byte = static_cast<char>(random() % 4 == 0 ? 0xff : random());
      mutated.replace(random() % mutated.size(), removed, added, byte);
    }
    decoded += exercise_statistics(mutated) ? 1 : 0;
  }
  EXPECT_THAT(decoded, AllOf(testing::Gt(100), testing::Lt(2900)));
}

TEST(MergeStatistics, GivesTheFileOfOneRunInAnyOrder) {
  const std::vector<std::vector<std::size_t>> parts{{1, 5, 9}, {}, {2, 300}, {7}};
  for (std::size_t first = 0; first < parts.size(); ++first) {
    StatisticsData all;
    for (std::size_t i = 0; i < parts.size(); ++i) {
      merge_statistics(all, decode_statistics(encode_statistics(shard(parts[(first + i) % parts.size()])), "a"), "a");
    }
    EXPECT_EQ(encode_statistics(all), encode_statistics(shard({1, 2, 5, 7, 9, 300})));
  }
}

TEST(MergeStatistics, RefusesStrangersAndRepeatsWithoutChange) {
  StatisticsData into = shard({1, 5}), model = shard({2}), preprocessing = shard({2});
  model.model = "beef";
  preprocessing.preprocessing = "letterbox";
  const auto refusal = [&](const StatisticsData& other) {
    return error_of([&] { merge_statistics(into, other, "b.stats"); });
  };
  EXPECT_THAT(refusal(model), AllOf(HasSubstr("b.stats"), HasSubstr("another model")));
  EXPECT_THAT(refusal(preprocessing), AllOf(HasSubstr("letterbox"), HasSubstr("imagenet")));
  EXPECT_THAT(refusal(shard({2, 5})), HasSubstr("1 item twice, from number 5"));
  EXPECT_EQ(encode_statistics(into), encode_statistics(shard({1, 5})));
}

TEST(MergeStatistics, TakesReadersAndValuesThatOnlySomeSamplesReach) {
  StatisticsData into = shard({1, 5}), other = shard({1, 3});
  into.items = other.items = {{"", {0, 1}}};
  other.values["branch"].sketch.add(Floats{7});
  other.values["input:0"].channels.reset();
  merge_statistics(into, other, "b.stats");
  EXPECT_EQ(into.samples, 4);
  EXPECT_EQ(into.values.at("branch").sketch.extremes(), (Range{7, 7}));
  EXPECT_FALSE(into.values.at("input:0").channels.has_value());
  EXPECT_THAT(into.kept, ElementsAre(Field(&KeptSample::hash, 1), Field(&KeptSample::hash, 3)));
}

}  // namespace
}  // namespace octile
