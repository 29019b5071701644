#include <cmath>

#include "base/parallel.h"
#include "data/fixtures.h"

namespace octile {
namespace {

using Arrays = DataTest;

Graph pairs(std::int64_t batch = 1) { return model_taking({{"x", fixed({batch, 2})}}); }
Graph pictures() { return model_taking({{"x", fixed({1, 3, 4, 5})}}); }

TEST_F(Arrays, AFolderIsSampledEvenlyAndShardsDivideTheChoice) {
  for (int i = 0; i < 12; ++i) put(text("{:02}.npz", i), npz({{"x", counting({1, 2}, i)}}, i % 2 == 0));
  options.samples = 4;
  EXPECT_THAT(firsts(root(), pairs()), ElementsAre(0, 3, 6, 9));
  options.shard = Shard{1, 2};
  EXPECT_THAT(firsts(root(), pairs()), ElementsAre(3, 9));
  const auto source = open_source(root(), pairs(), options, monitor);
  EXPECT_EQ(source->chosen(), 2);
  EXPECT_EQ(source->available(), 12);
  put("04.npz", "not chosen");
  EXPECT_EQ(open_source(root(), pairs(), options, monitor)->fingerprint(), source->fingerprint());
  put("09.npz", npz({{"x", counting({2, 2})}}));
  EXPECT_NE(open_source(root(), pairs(), options, monitor)->fingerprint(), source->fingerprint());
}

TEST_F(Arrays, StacksCountSamplesOnTheFirstAxis) {
  options.samples = 3;
  for (const Shape& shape : {Shape{6, 2}, Shape{6, 1, 2}}) {
    for (const std::string& file :
         {npy(counting(shape)), npz({{"x", counting(shape)}}), npz({{"arr_0", counting(shape)}}, true)}) {
      EXPECT_THAT(firsts(put("stack", file), pairs()), ElementsAre(0, 4, 8));
    }
  }
  EXPECT_THAT(firsts(put("one.npy", npy(counting({2}, 7))), pairs()), ElementsAre(7));
}

TEST_F(Arrays, AStackMayMixStackedAndSharedInputs) {
  const Graph model = model_taking({{"x", fixed({-1, -1})}, {"state", fixed({2, -1, 3})}, {"sr", {}, DataType::int64}});
  const Sample stack{{"x", counting({3, 5})}, {"state", counting({3, 2, 1, 3})}, {"sr", counting({}, 8000)}};
  const auto all = feeds(put("a.npz", npz(stack)), model);
  ASSERT_EQ(all.size(), 3);
  EXPECT_EQ(all[2].at("x").shape(), (Shape{1, 5}));
  EXPECT_THAT(to_floats(all[2].at("state")), ElementsAre(12, 13, 14, 15, 16, 17));
  EXPECT_THAT(all[2].at("sr").values<std::int64_t>(), ElementsAre(8000));
  const Sample uneven{{"x", counting({3, 5})}, {"state", counting({4, 2, 1, 3})}};
  EXPECT_THAT(refusal(put("b.npz", npz(uneven)), model), HasSubstr("'state' has 4 and 'x' has 3"));
}

TEST_F(Arrays, ThreadsGetTheSameItems) {
  const auto source = open_source(put("a.npz", npz({{"x", counting({1024, 2})}}, true)), pairs(), options, monitor);
  std::vector<float> seen(kDefaultSamples, -1);
  parallel_for(4, 4, [&](std::size_t) {
    while (const auto item = source->next()) seen.at(item->index) = to_floats(item->load().at(0).at("x"))[0];
  });
  for (std::size_t i = 0; i < seen.size(); ++i) ASSERT_EQ(seen[i], 4.0F * i);
}

TEST_F(Arrays, AReaderIsReadLazilyAndNoFurtherThanNeeded) {
  int calls = 0;
  const Data endless([&] { return Sample{{"", counting({2}, calls++)}}; }, 100);
  options.samples = 3;
  open_source(endless, pairs(), options, monitor);
  EXPECT_EQ(calls, 0);
  EXPECT_THAT(firsts(endless, pairs()), ElementsAre(0, 1, 2));
  EXPECT_EQ(calls, 3);
  EXPECT_THAT(monitor.notes(), ElementsAre(HasSubstr("first 3 of 100")));
}

TEST_F(Arrays, ByteOrderMemoryOrderAndTypeAreConverted) {
  const std::string columns("\0\1\0\3\0\2\1\4", 8);
  const auto all = feeds(put("a.npy", npy({2, 2}, columns, ">i2", true)), pairs());
  EXPECT_THAT(all.at(0).at("x").values<float>(), ElementsAre(1, 2));
  EXPECT_THAT(all.at(1).at("x").values<float>(), ElementsAre(3, 260));
  EXPECT_THAT(feeds(Sample{{"x", counting({1, 2}, 0.5, DataType::float64)}}, pairs()).at(0).at("x").values<float>(),
              ElementsAre(0.5, 1.5));
}

TEST_F(Arrays, ShapesMayVary) {
  const Data data(std::vector<Sample>{{{"x", counting({1, 3, 8})}}, {{"x", counting({7, 8})}}});
  const auto all = feeds(data, model_taking({{"x", fixed({1, -1, 8})}}));
  EXPECT_EQ(all.at(0).at("x").shape(), (Shape{1, 3, 8}));
  EXPECT_EQ(all.at(1).at("x").shape(), (Shape{1, 7, 8}));
}

TEST_F(Arrays, BatchesAreSplitOrFilledForAFixedSize) {
  EXPECT_THAT(firsts(Data(std::vector<Sample>{{{"x", counting({3, 2})}}}), pairs()), ElementsAre(0, 2, 4));
  for (int i = 0; i < 6; ++i) put(text("{}.npy", i), npy(counting({1, 2}, 2 * i)));
  const auto all = feeds(root(), pairs(4));
  ASSERT_EQ(all.size(), 2);
  EXPECT_THAT(to_floats(all[0].at("x")), ElementsAre(0, 1, 2, 3, 4, 5, 6, 7));
  EXPECT_THAT(to_floats(all[1].at("x")), ElementsAre(8, 9, 10, 11, 8, 9, 10, 11));
}

TEST_F(Arrays, OnlyRowsOfOneShapeShareABatch) {
  const Data data(std::vector<Sample>{{{"x", counting({1, 1}, 5)}}, {{"x", counting({1, 2})}}});
  const auto all = feeds(data, model_taking({{"x", fixed({2, -1})}}));
  EXPECT_THAT(to_floats(all.at(0).at("x")), ElementsAre(5, 5));
  EXPECT_THAT(to_floats(all.at(1).at("x")), ElementsAre(0, 1, 0, 1));
}

TEST_F(Arrays, OpenBatchesAreSplitOnlyForLargeImages) {
  const Graph images = model_taking({{"x", fixed({-1, 3, -1, -1})}, {"w", {}}});
  EXPECT_EQ(feeds(Sample{{"x", counting({4, 3, 64, 64})}, {"w", Tensor::scalar(1.0)}}, images).size(), 4);
  EXPECT_EQ(feeds(Sample{{"x", counting({4, 3, 8, 8})}, {"w", Tensor::scalar(1.0)}}, images).size(), 1);
  EXPECT_EQ(feeds(Sample{{"x", counting({64, 1024})}}, model_taking({{"x", fixed({-1, -1})}})).size(), 1);
}

TEST_F(Arrays, WrongFormsNameTheirRemedy) {
  EXPECT_THAT(refusal(Sample{{"x", counting({1, 4, 5, 3})}}, pictures()),
              AllOf(HasSubstr("NHWC"), HasSubstr("transpose(0, 3, 1, 2)")));
  EXPECT_THAT(refusal(Sample{{"x", counting({1, 3, 9, 9})}}, pictures()), HasSubstr("float32 [1, 3, 4, 5]"));
  EXPECT_THAT(refusal(Sample{{"x", counting({1, 3, 4, 5}, 0, DataType::uint8)}}, pictures()),
              HasSubstr("--preprocess"));
  const Graph ids = model_taking({{"x", fixed({1, 2}), DataType::int32}});
  EXPECT_THAT(refusal(Sample{{"x", counting({1, 2}, 0.5)}}, ids), HasSubstr("whole numbers"));
  EXPECT_THAT(refusal(Sample{{"x", counting({1, 2}, 1e10, DataType::int64)}}, ids), HasSubstr("range"));
  options.preprocess = "imagenet";
  EXPECT_THAT(refusal(Sample{{"x", counting({1, 3, 4, 5})}}, pictures()),
              HasSubstr("--preprocess would have no effect"));
}

TEST_F(Arrays, WrongKeysListTheInputs) {
  const Graph model = model_taking({{"input_ids", fixed({1, 2})}, {"mask", fixed({1, 2})}});
  const Tensor row = counting({1, 2});
  EXPECT_THAT(refusal(Sample{{"inputids", row}}, model),
              AllOf(HasSubstr("nearest name is 'input_ids'"), HasSubstr("'mask'")));
  EXPECT_THAT(refusal(Sample{{"input_ids", row}}, model), HasSubstr("lacks 'mask'"));
  EXPECT_THAT(refusal(Sample{{"", row}}, model), HasSubstr("several inputs"));
}

TEST_F(Arrays, NonFiniteValuesAreRefusedByFileName) {
  for (const std::size_t at : {0, 63, 129}) {
    std::vector<float> values(130);
    values[at] = at == 0 ? NAN : -INFINITY;
    put("bad.npy", npy(Tensor::of({1, 130}, values)));
    EXPECT_THAT(error_of([&] {
                  open_source(root(), model_taking({{"x", fixed({1, 130})}}), options, monitor);
                }),
                AllOf(HasSubstr("bad.npy"), HasSubstr(text("index {}", at))));
  }
  EXPECT_THAT(refusal(Sample{{"x", Tensor::of<double>({2}, {0, 1e300})}}, pairs()), HasSubstr("too large"));
}

TEST_F(Arrays, ConstantInputsTakeTheFeedsSizes) {
  const Graph model = model_taking({{"x", {named("n"), named("t")}},
                                    {"mask", {named("n"), named("t")}, DataType::boolean},
                                    {"size", {named("n"), {2}}, DataType::int64}});
  options.input = {"mask=true", "size=480,640"};
  const Sample feed = feeds(Sample{{"", counting({2, 3})}}, model).at(0);
  EXPECT_THAT(to_integers(feed.at("mask")), ElementsAre(1, 1, 1, 1, 1, 1));
  EXPECT_THAT(to_integers(feed.at("size")), ElementsAre(480, 640, 480, 640));
  for (const auto& [setting, words] : {std::pair{"sise=1", "'size'"},
                                       {"size=1,2,3", "3 values"},
                                       {"size=big", "not a finite number"},
                                       {"size", "NAME=VALUE"}}) {
    options.input = {setting};
    EXPECT_THAT(refusal(Sample{}, model), HasSubstr(words));
  }
}

TEST_F(Arrays, DamagedFilesAreSkippedInAFolderAndRefusedAsAStack) {
  const std::string whole = npz({{"x", counting({1, 2})}});
  for (int i = 0; i < 3; ++i) put(text("good{}.npz", i), npz({{"x", counting({1, 2}, i)}}));
  const auto cut = put("cut.npz", whole.substr(0, whole.size() / 2));
  put("huge.npy", npy({1'000'000, 1'000'000}, "", "<f4"));
  put("pickle.npy", npy({1}, "", "|O"));
  EXPECT_EQ(feeds(root(), pairs()).size(), 3);
  EXPECT_THAT(monitor.warnings(), ElementsAre(HasSubstr("cut.npz"), HasSubstr("huge.npy"), HasSubstr("pickled")));
  EXPECT_THAT(refusal(cut, pairs()), HasSubstr("cut.npz"));
}

TEST_F(Arrays, HashesFollowContentAndShape) {
  const std::uint64_t hash = hash_sample({{"x", counting({2, 3})}});
  EXPECT_EQ(hash, hash_sample({{"x", counting({2, 3})}}));
  EXPECT_NE(hash, hash_sample({{"x", counting({3, 2})}}));
  EXPECT_NE(hash, hash_sample({{"x", counting({2, 3}, 1)}}));
}

TEST(Synthetic, ADecoderGetsTokensAndAnEmptyPast) {
  const Dimensions tokens{named("batch"), named("sequence")};
  const Graph model =
      model_taking({{"input_ids", tokens, DataType::int64},
                    {"position_ids", tokens, DataType::int64},
                    {"attention_mask", {named("batch"), named("past_sequence + sequence")}, DataType::int64},
                    {"past_key_values.0.key", {named("batch"), {3}, named("past_sequence"), {8}}}});
  const Sample feed = synthetic_sample(model, {}, 1);
  const std::int64_t length = feed.at("input_ids").shape()[1];
  EXPECT_EQ(to_floats(feed.at("position_ids")), to_floats(counting({1, length})));
  EXPECT_EQ(to_integers(feed.at("attention_mask")), Shape(length, 1));
  EXPECT_EQ(feed.at("past_key_values.0.key").shape(), (Shape{1, 3, 0, 8}));
  EXPECT_EQ(hash_sample(feed), hash_sample(synthetic_sample(model, {}, 1)));
  EXPECT_NE(hash_sample(feed), hash_sample(synthetic_sample(model, {}, 2)));
}

}  // namespace
}  // namespace octile
