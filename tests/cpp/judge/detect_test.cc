#include "judge/detect/average_precision.h"
#include "judge/trials.h"

namespace octile {
namespace {

const Shape kScene = {1, 3, 64, 64};
constexpr std::int64_t kCells = 64 + 16 + 4;

/// Rows of a table, which start as background.
class Rows {
 public:
  Rows(std::int64_t count, const std::vector<float>& background) : width_(std::ssize(background)) {
    for (std::int64_t i = 0; i < count; ++i) values_.insert(values_.end(), background.begin(), background.end());
  }
  Rows with(std::int64_t row, const std::vector<float>& values) const {
    Rows copy = *this;
    std::ranges::copy(values, copy.values_.begin() + row * width_);
    return copy;
  }
  Tensor tensor() const { return Tensor::of({1, std::ssize(values_) / width_, width_}, values_); }
  Tensor transposed() const {
    const std::int64_t count = std::ssize(values_) / width_;
    return changed(tensor(), [&](std::size_t i, float) { return values_[i % count * width_ + i / count]; })
        .reshaped({1, width_, count});
  }

 private:
  std::int64_t width_;
  std::vector<float> values_;
};

/// Each layout's test spells this one: class 1, from (16, 8) to (48, 24).
void expect_the_object(const Outline& model, float score) {
  ASSERT_EQ(model.task(), Task::detect);
  const Answer answer = model.answer();
  ASSERT_EQ(answer.boxes.size(), 1);
  const Answer::Box& box = answer.boxes.front();
  EXPECT_EQ(box.label, "1");
  EXPECT_THAT((std::vector{box.left, box.top, box.right, box.bottom, box.score}),
              testing::Pointwise(testing::FloatNear(1e-3F), {0.25F, 0.125F, 0.75F, 0.375F, score}));
  EXPECT_EQ(model.tally(model.reference).figure().value, 100);
  EXPECT_EQ(model.db(model.reference), 100);
}

const Rows kYoloV5 = Rows(3 * kCells, {30, 30, 9, 9, 1e-4F, 0.3F, 0.2F})
                         .with(7, {32, 16, 32, 16, 0.9F, 0.01F, 1})
                         .with(8, {33, 16, 32, 16, 0.6F, 0.01F, 1});
const Rows kYoloV8 = Rows(kCells, {30, 30, 9, 9, 1e-4F, 1e-4F}).with(7, {32, 16, 32, 16, 0.01F, 0.9F});

TEST(DetectorLayouts, YoloV5) { expect_the_object(Outline(kScene).output({"Concat"}, kYoloV5.tensor()), 0.9F); }

TEST(DetectorLayouts, YoloV8EitherWayRound) {
  expect_the_object(Outline(kScene).output({"Concat"}, kYoloV8.transposed()), 0.9F);
  expect_the_object(Outline(kScene).output({"Concat"}, kYoloV8.tensor()), 0.9F);
}

TEST(DetectorLayouts, YoloV8WithKeypoints) {
  const Rows rows = Rows(kCells, {30, 30, 9, 9, 0, 0, 20, 20}).with(7, {32, 16, 32, 16, 0, 0.9F, 20, 20});
  const Outline model = Outline(kScene).output({"Concat"}, rows.transposed());
  expect_the_object(model, 0.9F);
  EXPECT_NEAR(model.db({rows.with(7, {32, 16, 32, 16, 0, 0.9F, 22, 22}).transposed()}), 20, 0.1);
}

TEST(DetectorLayouts, YoloxDecodedOrNot) {
  const Rows decoded = Rows(kCells, {30, 30, 9, 9, 1e-4F, 0.3F, 0.2F}).with(7, {32, 16, 32, 16, 0.9F, 0.01F, 1});
  expect_the_object(Outline(kScene).output({"Concat"}, decoded.tensor()), 0.9F);
  // Row 69 is the cell (1, 1) at a stride of 16.
  const Rows raw =
      Rows(kCells, {0.4F, 0.4F, -0.5F, 1, 1e-4F, 0.3F, 0.2F}).with(69, {1, 0, std::log(2.0F), 0, 0.9F, 0.01F, 1});
  expect_the_object(Outline(kScene).output({"Concat"}, raw.tensor()), 0.9F);
}

TEST(DetectorLayouts, BoxesAndScoresApart) {
  const Tensor boxes = Rows(40, {0.1F, 0.1F, 0.2F, 0.2F}).with(7, {0.25F, 0.125F, 0.75F, 0.375F}).tensor();
  const Rows with_background = Rows(40, {0.999F, 0.001F}).with(7, {0.1F, 0.9F});
  expect_the_object(Outline(kScene).output({"Softmax"}, with_background.tensor()).output({"Concat"}, boxes), 0.9F);
  const Rows by_class = Rows(40, {0, 0, 0}).with(7, {0, 0.9F, 0});
  expect_the_object(Outline(kScene).output({"Concat"}, boxes).output({"Sigmoid"}, by_class.transposed()), 0.9F);
}

TEST(DetectorLayouts, DetrWhoseQueriesChangePlaces) {
  for (const bool no_object_class : {true, false}) {
    const auto outputs = [&](std::int64_t query) {
      const Rows logits = no_object_class ? Rows(20, {-9, -9, 9}).with(query, {-20, std::log(9.0F), 0})
                                          : Rows(20, {-9, -9, -8}).with(query, {-9, std::log(9.0F), -9});
      return Outputs{logits.tensor(),
                     Rows(20, {0.5F, 0.5F, 0.1F, 0.1F}).with(query, {0.5F, 0.25F, 0.5F, 0.25F}).tensor()};
    };
    const Outline model =
        Outline(kScene).output({"MatMul"}, outputs(3)[0], "logits").output({"Sigmoid"}, outputs(3)[1]);
    expect_the_object(model, 0.9F);
    EXPECT_EQ(model.db(outputs(4)), 100);
  }
}

TEST(DetectorLayouts, ListsOfFinalDetections) {
  const std::vector<std::string> suppressed = {"NonMaxSuppression", "Gather"};
  for (const std::vector<float>& row : {std::vector<float>{16, 8, 48, 24, 0.9F, 1},
                                        {1, 0.9F, 16, 8, 48, 24},
                                        {0, 16, 8, 48, 24, 1, 0.9F},
                                        {0, 1, 0.9F, 16, 8, 48, 24}}) {
    expect_the_object(Outline(kScene).output(suppressed, Tensor::of({1, std::ssize(row)}, row)), 0.9F);
  }
  expect_the_object(
      Outline(kScene).output({"Concat"}, Rows(9, std::vector(6, 0.0F)).with(0, {16, 8, 48, 24, 0.9F, 1}).tensor()),
      0.9F);
  // As TensorFlow gives them: y first, labels as floats, and a count of the rows that are not padding.
  expect_the_object(Outline({1, 64, 64, 3})
                        .output(suppressed, Rows(2, {0.125F, 0.25F, 0.375F, 0.75F}).tensor())
                        .output(suppressed, Tensor::of<float>({1, 2}, {1, 2}))
                        .output(suppressed, Tensor::of<float>({1, 2}, {0.9F, 0.8F}))
                        .output(suppressed, Tensor::of<float>({1}, {1})),
                    0.9F);
}

TEST(Detect, SelectedBoxesMayChangePlacesOrNumber) {
  const std::vector<float> first = {16, 8, 48, 24, 0.9F, 1}, second = {1, 40, 9, 60, 0.89F, 1};
  const Outline model =
      Outline(kScene).output({"NonMaxSuppression", "Gather"}, Rows(2, first).with(1, second).tensor());
  const Tally swapped = model.tally({Rows(2, second).with(1, first).tensor()});
  EXPECT_EQ(swapped.figure().value, 100);
  EXPECT_FALSE(swapped.figure().poor);
  EXPECT_FALSE(swapped.outputs()[0].is_signal);
  const TaskFigure one_lost = model.tally({Rows(1, first).tensor()}).figure();
  EXPECT_NEAR(one_lost.value, 100 * 51.0 / 101, 1e-9);
  EXPECT_TRUE(one_lost.poor);
  EXPECT_EQ(model.tally({Rows(0, first).tensor()}).figure().value, 0);
}

TEST(Detect, BoxesDoNotSwampScores) {
  const Outline v8 = Outline(kScene).output({"Concat"}, kYoloV8.transposed());
  const Tally faded = v8.tally({kYoloV8.with(7, {32, 16, 32, 16, 0.01F, 0.7F}).transposed()});
  EXPECT_GT(faded.sqnr_db(), 60);
  EXPECT_EQ(faded.outputs()[0].worst_part, "class scores");
  EXPECT_NEAR(faded.outputs()[0].worst_part_db, 13.06, 0.01);
  EXPECT_TRUE(faded.figure().poor);

  const Outline v5 = Outline(kScene).output({"Concat"}, kYoloV5.tensor());
  EXPECT_EQ(v5.tally({kYoloV5.with(7, {32, 16, 32, 16, 0.8F}).tensor()}).outputs()[0].worst_part, "objectness");
}

TEST(Detect, LossIsAboutTheCandidatesThatMatter) {
  const Outline model = Outline(kScene).output({"Concat"}, kYoloV8.transposed());
  const auto db = [&](std::int64_t row, const std::vector<float>& values) {
    return model.db({kYoloV8.with(row, values).transposed()});
  };
  EXPECT_EQ(db(20, {5, 5, 50, 50}), 100) << "a box in the background";
  EXPECT_LT(db(20, {30, 30, 9, 9, 0.5F}), 10) << "a false positive";
  EXPECT_NEAR(db(7, {32.32F}), 36.99, 0.01) << "two sides, each moved by 1% of the width";
  EXPECT_NEAR(db(7, {32.64F}), 30.97, 0.01);
}

TEST(Detect, RawHeadsAreJudgedByColumn) {
  const Tensor offsets = normal_tensor({1, 64, 4}, 2), scores = squashed(normal_tensor({1, 64, 1}, 3, -3));
  const Outline apart = Outline(kScene).output({"Sigmoid"}, scores).output({"Conv"}, offsets);
  EXPECT_EQ(apart.task(), Task::detect);
  EXPECT_EQ(apart.tally(apart.reference).figure().unit, "dB");

  const auto is_score = [](std::size_t i) { return i % 35 < 3; };
  const Tensor joined = changed(normal_tensor({1, kCells, 35}, 2, 0, 5),
                                [&](std::size_t i, float value) { return is_score(i) ? 0.01F : value; });
  const Outline model = Outline(kScene).output({"Concat"}, joined);
  const Tally tally =
      model.tally({changed(joined, [&](std::size_t i, float value) { return is_score(i) ? 0.011F : value; })});
  EXPECT_EQ(tally.figure().name, "detect");
  EXPECT_NEAR(tally.figure().value, 20, 0.01);
  EXPECT_EQ(tally.outputs()[0].worst_part, "scores");
}

TEST(AveragePrecision, CountsThresholdsFalsePositivesAndCrowds) {
  using namespace judging;
  const Box object{0, 0, 10, 10}, elsewhere{50, 50, 60, 60};
  const auto mean = [](const std::vector<TrueBox>& truth, const std::vector<Detection>& found) {
    AveragePrecision precision;
    precision.add(truth, found);
    precision.rank();
    return precision.mean(std::vector{1});
  };
  EXPECT_NEAR(mean({{object}}, {{{0, 0, 10, 7.2}, 0.9F}}), 50, 1e-9);
  EXPECT_NEAR(mean({{object}}, {{elsewhere, 0.9F}, {object, 0.8F}}), 50, 1e-9);
  EXPECT_NEAR(mean({{object}, {{40, 40, 90, 90}, 0, true}}, {{elsewhere, 0.9F}, {object, 0.8F}}), 100, 1e-9);
  EXPECT_NEAR(mean({{object}}, {{object, 0.9F, 1}}), 0, 1e-9);
}

TEST(Suppression, DropsOverlapsOfOneClassAbove65Percent) {
  using namespace judging;
  const auto kept = [](double height, int label) {
    return suppress_overlaps({{{0, 0, 10, 10}, 0.9F}, {{0, 0, 10, height}, 0.8F, label}}, 100).size();
  };
  EXPECT_EQ(kept(6.6, 0), 1);
  EXPECT_EQ(kept(6.4, 0), 2);
  EXPECT_EQ(kept(10, 1), 2);
}

}  // namespace
}  // namespace octile
