#include "judge/trials.h"
#include "support/errors.h"

namespace octile {
namespace {

using testing::HasSubstr;

const Shape kPhoto = {1, 3, 32, 32};

Tensor token_ids(const Shape& shape, std::int64_t vocabulary) {
  std::vector<std::int64_t> ids(element_count(shape));
  for (std::size_t i = 0; i < ids.size(); ++i) ids[i] = static_cast<std::int64_t>(i * 7 + 3) % vocabulary;
  return Tensor::of(shape, ids);
}

/// Logits whose winners are these.
Tensor frames_of(const std::vector<int>& path, std::int64_t symbols) {
  return changed(normal_tensor({1, std::ssize(path), symbols}, 2), [&](std::size_t i, float value) {
    return path[i / symbols] == static_cast<int>(i % symbols) ? 9 : value;
  });
}

TEST(FindTask, TellsVectorsApart) {
  const auto task = [](const std::vector<std::string>& ops, const Tensor& value, const std::string& name = "y") {
    return Outline(kPhoto).output(ops, value, name).task();
  };
  EXPECT_EQ(task({"Gemm"}, normal_tensor({1, 1000}, 2)), Task::classify);
  EXPECT_EQ(task({"Conv", "Reshape"}, normal_tensor({1, 10, 1, 1}, 2)), Task::classify);
  EXPECT_EQ(task({"Softmax"}, softmax_of(normal_tensor({1, 256}, 2))), Task::classify);
  EXPECT_EQ(task({"Gemm", "Sigmoid"}, squashed(normal_tensor({1, 1}, 2))), Task::classify);
  EXPECT_EQ(task({"Gemm"}, normal_tensor({1, 512}, 2), "logits"), Task::classify);
  EXPECT_EQ(task({"Gemm"}, normal_tensor({1, 128}, 2)), Task::embed);
  EXPECT_EQ(task({"Gemm"}, normal_tensor({1, 50}, 2), "image_embeds"), Task::embed);
  EXPECT_EQ(task({"LpNormalization"}, Tensor::of<float>({1, 9}, std::vector(9, 1 / 3.0F))), Task::embed);
  EXPECT_EQ(task({"Gemm"}, normal_tensor({1, 64}, 2)), Task::signal);
  EXPECT_EQ(task({"Gemm", "Tanh"}, normal_tensor({1, 10}, 2)), Task::signal);
  const Tensor landmarks = changed(normal_tensor({1, 136}, 2), [](std::size_t i, float) { return i / 136.0; });
  EXPECT_EQ(task({"Gemm"}, landmarks), Task::signal);
}

TEST(FindTask, TellsMapsApart) {
  const auto task = [](const std::vector<std::string>& ops, const Tensor& value) {
    return Outline(kPhoto).output(ops, value).task();
  };
  EXPECT_EQ(task({"Conv", "Resize"}, normal_tensor({1, 21, 32, 32}, 2)), Task::segment);
  EXPECT_EQ(task({"Conv", "Transpose"}, normal_tensor({1, 32, 32, 5}, 2)), Task::segment);
  EXPECT_EQ(task({"Sigmoid"}, squashed(normal_tensor({1, 1, 32, 32}, 2))), Task::segment);
  EXPECT_EQ(task({"ArgMax"}, token_ids({1, 32, 32}, 5)), Task::segment);
  EXPECT_EQ(task({"Conv"}, normal_tensor({1, 3, 64, 64}, 2)), Task::image);
  EXPECT_EQ(task({"Conv"}, normal_tensor({1, 1, 32, 32}, 2)), Task::signal) << "a depth map";
  EXPECT_EQ(task({"Conv"}, normal_tensor({1, 16, 32, 32}, 2)), Task::signal) << "features";
  const Tensor heatmaps = changed(normal_tensor({1, 17, 16, 16}, 2, 0, 1e-3F),
                                  [](std::size_t i, float value) { return i % 263 == 0 ? 1 : value; });
  EXPECT_EQ(task({"Conv"}, heatmaps), Task::signal);
}

TEST(FindTask, TellsBlanksFromPadding) {
  const auto task = [](const std::vector<int>& path) {
    return Outline(kPhoto).output({"Softmax"}, softmax_of(frames_of(path, 12))).task();
  };
  EXPECT_EQ(task({3, 0, 0, 4, 4, 0, 5, 0}), Task::ctc);
  EXPECT_EQ(task({11, 3, 11, 4, 4, 11, 5, 11}), Task::ctc);
  EXPECT_EQ(task({3, 4, 4, 5, 6, 11, 11, 11}), Task::classify);
}

TEST(FindTask, RefusesATaskThatCannotFit) {
  const Outline model = Outline(kPhoto).output({"Gemm"}, normal_tensor({1, 10}, 2));
  for (const Task task : {Task::detect, Task::segment, Task::image, Task::ctc}) {
    EXPECT_THAT(error_of([&] { model.judge(task); }),
                testing::AllOf(HasSubstr("--task " + std::string(name_of(task))), HasSubstr("y [1, 10]")));
  }
  for (const Task task : {Task::classify, Task::embed, Task::signal}) EXPECT_EQ(model.judge(task).task(), task);
}

TEST(Classify, CountsRowsAndIgnoresACommonShift) {
  const Tensor logits = normal_tensor({8, 10}, 2, 0, 3);
  const Outline model = Outline({8, 3, 32, 32}).output({"Gemm"}, logits);
  const Tensor shifted = changed(logits, [](std::size_t, float value) { return value + 4; });
  EXPECT_GT(model.db({shifted}), 90);
  const TaskFigure same = model.tally({shifted}).figure();
  EXPECT_EQ(describe(same), "top-1 agreement 100.0% (67.6 to 100.0)");
  EXPECT_EQ(same.samples, 8);
  EXPECT_FALSE(same.poor);

  const Tensor swayed = changed(logits, [](std::size_t i, float value) { return i == 3 || i == 14 ? 99 : value; });
  EXPECT_EQ(model.tally({swayed}).figure().value, 75);
  EXPECT_TRUE(model.tally({swayed}).figure().poor);
}

TEST(Classify, WeighsTheLeadingClassesAndNamesThem) {
  const Tensor logits = changed(normal_tensor({1, 50}, 2), [](std::size_t i, float value) {
    return i == 1 ? 4 : i == 2 ? -4 : value;
  });
  Outline model = Outline(kPhoto).output({"Gemm"}, logits);
  const auto nudged = [&](std::size_t at) {
    return model.db({changed(logits, [&](std::size_t i, float value) { return i == at ? value + 0.1 : value; })});
  };
  EXPECT_LT(nudged(1), nudged(2) - 15);
  model.graph.facts.metadata = {{"names", R"({0: 'cat', 1: "dog's bed", "2": 'x'})"}};
  EXPECT_EQ(model.answer().classes.front().label, "dog's bed");
}

TEST(Classify, IsPoorBelowFifteenDecibels) {
  const Tensor logits = normal_tensor({64, 10}, 2);
  const Outline model = Outline({64, 4}).output({"Gemm"}, logits);
  const double at_one_tenth = model.db({noisy(logits, 0.1F)});
  const auto poor_at = [&](double db) {
    return model.tally({noisy(logits, 0.1F * std::pow(10.0F, (at_one_tenth - db) / 20))}).figure().poor;
  };
  EXPECT_FALSE(poor_at(15.2));
  EXPECT_TRUE(poor_at(14.8));
}

TEST(Embed, PoolsOverWhatIsNotPadding) {
  const Tensor hidden = normal_tensor({2, 4, 128}, 2);
  const Outline model = Outline(token_ids({2, 4}, 50))
                            .input("attention_mask", Tensor::of<std::int64_t>({2, 4}, {1, 1, 1, 1, 1, 1, 0, 0}))
                            .output({"LayerNormalization"}, hidden);
  ASSERT_EQ(model.task(), Task::embed);
  EXPECT_EQ(model.db({changed(hidden, [](std::size_t i, float value) { return i >= 6 * 128 ? 0 : value; })}), 100);
  const Tensor reversed = changed(hidden, [](std::size_t i, float value) { return i >= 4 * 128 ? -value : 2 * value; });
  const TaskFigure figure = model.tally({reversed}).figure();
  EXPECT_NEAR(figure.value, 0, 1e-6);
  EXPECT_NEAR(other_metric(figure, "least cosine"), -1, 1e-6);
}

TEST(Image, GivesPsnrForEachUsualRange) {
  for (const auto& [low, high] : {std::pair(0.0F, 1.0F), {-1.0F, 1.0F}, {0.0F, 255.0F}}) {
    const float black = low, range = high - low;
    const Tensor image =
        changed(normal_tensor(kPhoto, 2), [&](std::size_t i, float) { return black + range * (i % 97) / 96; });
    const Outline model = Outline(kPhoto).output({"Conv"}, image);
    const Tensor brighter = changed(image, [&](std::size_t, float value) { return value + range / 100; });
    EXPECT_NEAR(model.tally({brighter}).figure().value, 40, 0.01);
    EXPECT_NEAR(model.db({brighter}), 30, 1);
    EXPECT_EQ(model.answer().image.values<std::uint8_t>()[96 * 3], 255);
    EXPECT_EQ(model.judge().picture(model.sample).shape(), (Shape{32, 32, 3}));
  }
}

TEST(Segment, CountsPixelsAndOverlap) {
  const auto split_at = [](std::size_t column) {
    return changed(normal_tensor({1, 2, 32, 32}, 2),
                   [=](std::size_t i, float) { return (i % 32 < column) == (i < 1024) ? 2 : -2; });
  };
  const Outline model = Outline(kPhoto).output({"Conv"}, split_at(16));
  const TaskFigure figure = model.tally({split_at(24)}).figure();
  EXPECT_EQ(figure.value, 75);
  EXPECT_NEAR(other_metric(figure, "mean IoU"), 100 * (2.0 / 3 + 0.5) / 2, 1e-9);
  EXPECT_EQ(model.answer().mask.values<std::uint8_t>()[16], 1);

  const auto patch = [](std::size_t pixels) {
    return changed(normal_tensor({1, 1, 32, 32}, 2), [=](std::size_t i, float) { return i < pixels ? 1 : 0; });
  };
  const TaskFigure mask = Outline(kPhoto).output({"Sigmoid"}, patch(10)).tally({patch(5)}).figure();
  EXPECT_EQ(mask.metric, "mask IoU");
  EXPECT_EQ(mask.value, 50);
  EXPECT_TRUE(mask.poor);
}

TEST(Ctc, ComparesDecodedText) {
  Outline model = Outline(kPhoto).output({"MatMul"}, frames_of({1, 0, 1, 2, 2, 0, 3, 0}, 6));
  EXPECT_EQ(model.tally({frames_of({0, 1, 0, 1, 2, 3, 3, 0}, 6)}).figure().value, 100);
  EXPECT_EQ(model.tally({frames_of({1, 1, 1, 2, 2, 0, 3, 0}, 6)}).figure().value, 75);
  EXPECT_EQ(model.answer().text, "1 1 2 3");
  model.graph.facts.metadata = {{"character", "a\nb\nc\nd"}};
  EXPECT_EQ(model.answer().text, "aabc");
}

TEST(Language, IsLedByItsTokensAndNotByItsCache) {
  const Tensor ids = token_ids({1, 3}, 8200), logits = normal_tensor({1, 3, 8200}, 2, 0, 3);
  const Tensor cache = normal_tensor({1, 2, 3, 8}, 3), moved = noisy(logits, 0.3F);
  const Outline model = Outline(ids).output({"MatMul"}, logits).output({"MatMul"}, cache, "present.0.value");
  const Tally tally = model.tally({moved, noisy(cache, 2)});
  EXPECT_EQ(tally.figure().name, "language");
  EXPECT_FALSE(tally.figure().poor);
  EXPECT_FALSE(tally.outputs()[1].is_signal);
  EXPECT_LT(tally.sqnr_db(), 0);
  EXPECT_EQ(model.db({logits, noisy(cache, 2)}), 100);

  const auto log_shares = [](const Tensor& scores, std::size_t row) {
    const std::span<const float> values = scores.values<float>().subspan(row * 8200, 8200);
    double sum = 0;
    for (const double value : values) sum += std::exp(value);
    std::vector<double> logs;
    for (const double value : values) logs.push_back(value - std::log(sum));
    return logs;
  };
  double nats = 0, surprise = 0;
  for (std::size_t row = 0; row < 3; ++row) {
    const std::vector<double> p = log_shares(logits, row), q = log_shares(moved, row);
    for (std::size_t i = 0; i < p.size(); ++i) nats += std::exp(p[i]) * (p[i] - q[i]) / 3;
    if (row < 2) surprise -= q[ids.values<std::int64_t>()[row + 1]] / 2;
  }
  EXPECT_NEAR(other_metric(tally.figure(), "KL divergence"), nats, 1e-4);
  EXPECT_NEAR(std::log(other_metric(tally.figure(), "perplexity")), surprise, 1e-4);
}

TEST(Signal, LetsNoStateLead) {
  const Tensor frame = normal_tensor({1, 1, 40}, 2), state = normal_tensor({2, 1, 16}, 3);
  const Outline model = Outline({1, 1, 40}).input("h", state).output({"Tanh"}, frame).output({"LSTM"}, state, "hn");
  const Tally tally = model.tally({noisy(frame, 0.01F), noisy(state, 0.5F)});
  EXPECT_NEAR(tally.figure().value, 40, 2);
  EXPECT_FALSE(tally.figure().poor);
  EXPECT_TRUE(tally.outputs()[0].is_signal);
  EXPECT_FALSE(tally.outputs()[1].is_signal);
}

TEST(Signal, JudgesLabelsByAgreement) {
  const Tensor labels = token_ids({1, 100}, 1000);
  const Outline model = Outline({1, 100, 8}).output({"ArgMax"}, labels);
  const auto with_changes = [&](std::size_t count) {
    return converted(changed(labels, [&](std::size_t i, float value) { return i < count ? 5000 : value; }),
                     DataType::int64);
  };
  const Tally tally = model.tally({with_changes(3)});
  EXPECT_EQ(tally.figure().value, 97);
  EXPECT_FALSE(tally.figure().poor);
  EXPECT_FALSE(tally.outputs()[0].is_signal);
  EXPECT_EQ(tally.outputs()[0].top1_agreement, 0.97);
  EXPECT_NEAR(model.db({with_changes(3)}), 25.2, 0.1);
  EXPECT_TRUE(model.tally({with_changes(40)}).figure().poor);
}

TEST(Signal, NeverCallsUnchangedWhatItDidNotCompare) {
  const Tensor blank = changed(normal_tensor({1, 4}, 2), [](std::size_t, float) { return NAN; });
  EXPECT_FALSE(Outline({1, 4}).output({"Log"}, blank).tally({blank}).outputs()[0].compared);
  const Tally text = Outline({1, 4}).output({"Cast"}, Tensor()).tally({Tensor()});
  EXPECT_FALSE(text.outputs()[0].compared);
  EXPECT_EQ(describe(text.figure()), "no output could be compared");
}

std::vector<Outline> one_of_each_task() {
  return {Outline(kPhoto).output({"Gemm"}, normal_tensor({1, 1000}, 2)),
          Outline(kPhoto).output({"Conv"}, normal_tensor({1, 5, 32, 32}, 2)),
          Outline(kPhoto).output({"Conv"}, normal_tensor(kPhoto, 2, 0.5F, 0.15F)),
          Outline(kPhoto).output({"Gemm"}, normal_tensor({1, 1024}, 2)),
          Outline(kPhoto).output({"MatMul"}, frames_of({1, 0, 1, 2, 2, 0, 3, 0}, 90)),
          Outline(token_ids({1, 4}, 9000)).output({"MatMul"}, normal_tensor({1, 4, 9000}, 2)),
          Outline({1, 8}).output({"Tanh"}, normal_tensor({1, 8, 90}, 2))};
}

TEST(Loss, IsZeroForEqualOutputsAndAddsIndependentErrors) {
  for (const Outline& model : one_of_each_task()) {
    SCOPED_TRACE(name_of(model.task()));
    const Tensor& output = model.reference.front();
    EXPECT_EQ(model.judge().loss(model.sample, model.reference, model.reference), 0);
    EXPECT_NEAR(model.db({noisy(output, 0.03F)}) - model.db({noisy(output, 0.06F)}), 6.02, 0.1);
    EXPECT_NEAR(model.db({noisy(output, 0.03F)}) - model.db({noisy(noisy(output, 0.03F), 0.03F, 7)}), 3.01, 1.5);
  }
}

TEST(Loss, CountsBrokenOutputsAsRuined) {
  for (const Outline& model : one_of_each_task()) {
    SCOPED_TRACE(name_of(model.task()));
    const Tensor nans = changed(model.reference.front(), [](std::size_t, float) { return NAN; });
    for (const Tensor& broken : {nans, normal_tensor({3}, 5)}) {
      EXPECT_LE(model.db({broken}), 10);
      const TaskFigure figure = model.tally({broken}).figure();
      EXPECT_TRUE(figure.poor);
      EXPECT_TRUE(std::isfinite(figure.value + figure.interval.low + figure.interval.high));
    }
  }
}

TEST(Judge, TakesAnyOutputsWhateverTheTask) {
  std::mt19937 random(5);
  const auto pick = [&](const auto& from) { return from[random() % from.size()]; };
  const auto odd_tensor = [&](unsigned seed) {
    Shape shape(random() % 5);
    for (std::int64_t& size : shape) size = pick(Shape{0, 1, 1, 1, 2, 3, 4, 4, 6, 7, 8, 21});
    const Tensor values = normal_tensor(shape, seed);
    const float fill = pick(std::vector<float>{0, NAN, INFINITY, 1e30F});
    return pick(std::vector{values, squashed(values), token_ids(shape, 5),
                            changed(values, [&](std::size_t i, float value) { return i % 3 == 1 ? value : fill; })});
  };
  for (unsigned round = 0; round < 400; ++round) {
    Outline model(
        pick(std::vector{normal_tensor({1, 3, 8, 8}, 1), normal_tensor({2, 8, 8, 1}, 1), token_ids({1, 4}, 9)}));
    Outputs other;
    for (unsigned count = 1 + random() % 3; count > 0; --count) {
      const std::string op = pick(std::vector<std::string>{"Gemm", "Sigmoid", "ArgMax", "NonMaxSuppression"});
      model.output({op}, odd_tensor(round));
      other.push_back(odd_tensor(round + 1));
    }
    for (int task = 0; task <= static_cast<int>(Task::signal); ++task) {
      SCOPED_TRACE(testing::Message() << "round " << round << ", task " << task);
      try {
        const Judge judge = model.judge(static_cast<Task>(task));
        Tally tally(judge);
        for (const auto& [a, b] :
             {std::pair(model.reference, model.reference), {model.reference, other}, {other, other}}) {
          const double loss = judge.loss(model.sample, a, b);
          EXPECT_TRUE(loss >= 0 && std::isfinite(loss)) << loss;
          tally.add(model.sample, a, b);
          judge.answer(model.sample, a, b);
        }
        const TaskFigure figure = tally.figure();
        EXPECT_TRUE(figure.interval.low <= figure.value && figure.value <= figure.interval.high) << describe(figure);
      } catch (const Error& error) {
        EXPECT_THAT(error.what(), HasSubstr("--task " + std::string(name_of(static_cast<Task>(task))) + " needs"));
      }
    }
  }
}

}  // namespace
}  // namespace octile
