// Against real nncase, from the interpreters that scripts/setup-nncase makes.

#include "backends/kendryte/compile.h"

#include <limits>
#include <numeric>

#include "base/files.h"
#include "base/platform/system.h"
#include "kendryte_models.h"
#include "support/errors.h"

namespace octile::kendryte {
namespace {

using testing::AllOf;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

class Chip : public testing::Test {
 protected:
  void use(const std::string& chip, const char* variable) {
    chip_ = chip;
    options_.nncase_python = platform::environment(variable);
    if (options_.nncase_python.empty()) GTEST_SKIP() << "run scripts/setup-nncase and set " << variable;
  }

  void calibrate(Graph model, const std::map<std::string, Shape>& shapes, float low = -1, float high = 1) {
    model_ = std::move(model);
    samples_.assign(3, {});
    unsigned seed = 100;
    for (Sample& sample : samples_) {
      for (const auto& [name, shape] : shapes) sample[name] = noise(shape, ++seed, low, high);
    }
    ranges_ = extremes(model_, samples_);
  }

  std::unique_ptr<Kmodel> compile(KendryteExtras extras = {}) {
    return compile_kendryte({chip_, model_, ranges_, samples_, options_, std::move(extras)}, monitor_);
  }

  /// The worst over all samples and outputs.
  double agreement(const Kmodel& kmodel) const {
    const Session reference(model_);
    const auto simulated = kmodel.run_all(samples_);
    double worst = 1000;
    for (std::size_t sample = 0; sample < samples_.size(); ++sample) {
      const std::vector<Tensor> expected = reference.run(kmodel.as_seen(samples_[sample]));
      for (std::size_t output = 0; output < expected.size(); ++output) {
        worst = std::min(worst, decibels(expected[output], simulated.at(sample).at(output)));
      }
    }
    return worst;
  }

  /// Narrows the Relu's range, which must then bound it in the kmodel as a Clip does in float.
  void expect_our_range_to_hold() {
    calibrate(two_layers({1, 3, 8, 8}), {{"x", {1, 3, 8, 8}}});
    ranges_["relu_output"].high /= 4;
    const auto kmodel = compile();
    EXPECT_THAT(kmodel->kpu_layers(), ElementsAre("first", "second"));
    const Tensor simulated = kmodel->run_all({samples_.data(), 1})[0].at(0);
    EXPECT_LT(decibels(Session(model_).run(samples_[0])[0], simulated), 15);
    const NodeId relu = model_.find_node("relu");
    model_.node(relu).op = "Clip";
    model_.set_input(relu, 1, model_.add_constant("low", Tensor::scalar(0.0F)));
    model_.set_input(relu, 2, model_.add_constant("high", Tensor::scalar(ranges_["relu_output"].high)));
    EXPECT_GT(decibels(Session(model_).run(samples_[0])[0], simulated), 30);
    EXPECT_THAT(monitor_.warnings(), IsEmpty());
  }

  void bake_a_letterbox() {
    options_.preprocess = "imagenet";
    options_.bake_preprocessing = Layout::nhwc;
    options_.input_size = {13, 24};
    options_.letterbox = options_.bgr = true;
    options_.pad_value = 114;
    calibrate(two_layers({1, 3, 16, 16}), {{"x", {1, 3, 16, 16}}});
  }

  std::string chip_;
  Options options_;
  Monitor monitor_;
  Graph model_;
  std::vector<Sample> samples_;
  std::map<std::string, Range> ranges_;
};

class K210 : public Chip {
  void SetUp() override { use("k210", "OCTILE_TEST_NNCASE_K210"); }
};

class K230 : public Chip {
  void SetUp() override { use("k230", "OCTILE_TEST_NNCASE_K230"); }
};

TEST(Kendryte, AMissingInterpreterComesWithTheRemedy) {
  EXPECT_THAT(error_of([] {
                check_kendryte("k210", two_layers({1, 3, 8, 8}), {.nncase_python = "/no/python"});
              }),
              AllOf(HasSubstr("/no/python"), HasSubstr("--nncase-python"), HasSubstr("setup-nncase")));
}

TEST_F(K210, TheOtherChipRefusesThisNncase) {
  const Graph model = two_layers({1, 3, 8, 8});
  EXPECT_NO_THROW(check_kendryte("k210", model, options_));
  EXPECT_THAT(error_of([&] { check_kendryte("k230", model, options_); }), HasSubstr("it has nncase 1."));
}

TEST_F(K210, TakesOurRanges) { expect_our_range_to_hold(); }

TEST_F(K210, ABoundBetweenTwoLevelsShiftsNothing) {
  constexpr float kStep = 1.0F / 200;
  Net net;
  const ValueId one = net.constant(Tensor::of<float>({1, 1, 1, 1}, {1}));
  calibrate(net.finish({net.op("same", "Conv", {net.input("x", {1, 1, 32, 32}), one})}), {{"x", {1, 1, 32, 32}}});
  const auto mean_output = [&](float offset) {
    ranges_["same_output"] = {(offset - 100) * kStep, (offset + 155) * kStep};
    const Sample sample{{"x", noise({1, 1, 32, 32}, 1, -0.4F, 0.4F)}};
    const std::vector<float> values = to_floats(compile()->run_all({&sample, 1})[0].at(0));
    return std::reduce(values.begin(), values.end()) / 1024 / kStep;
  };
  EXPECT_NEAR(mean_output(0.45F), mean_output(0), 0.15F);
}

TEST_F(K210, TakesANewerOpsetAndOpenShapes) {
  calibrate(newer_forms(), {{"x", {1, 3, 8, 8}}});
  EXPECT_GT(agreement(*compile()), 22);
  EXPECT_THAT(monitor_.notes(), Contains(HasSubstr("fixed at [1, 3, 8, 8]")));
}

TEST_F(K210, KeepsTheOrderOfInputsAndOutputs) {
  Net net;
  const ValueId z = net.input("z", {1, 2, 8, 8}), a = net.input("a", {1, 3, 4, 4});
  const ValueId from_z = net.conv("from_z", z, 2, 4), from_a = net.conv("from_a", a, 3, 4);
  calibrate(net.finish({from_a, from_z}), {{"z", {1, 2, 8, 8}}, {"a", {1, 3, 4, 4}}});
  EXPECT_GT(agreement(*compile()), 30);
}

TEST_F(K210, BakesPreprocessing) {
  options_.preprocess = "imagenet";
  options_.bake_preprocessing = Layout::nchw;
  calibrate(two_layers({1, 3, 8, 8}), {{"x", {1, 3, 8, 8}}});
  const auto kmodel = compile();
  EXPECT_GT(decibels(samples_[0].at("x"), kmodel->as_seen(samples_[0]).at("x")), 38);
  EXPECT_GT(agreement(*kmodel), 30);
}

TEST_F(K210, BakesALetterboxAndASwap) {
  bake_a_letterbox();
  EXPECT_GT(agreement(*compile()), 28);
}

TEST_F(K210, BakesForAGreyModelWithChannelsLast) {
  Net net;
  const ValueId planes =
      net.op("planes", "Transpose", {net.input("x", {1, 8, 12, 1})}, {{"perm", Integers{0, 3, 1, 2}}});
  options_.preprocess = "signed";
  options_.bake_preprocessing = Layout::nhwc;
  calibrate(net.finish({net.conv("conv", planes, 1, 4)}), {{"x", {1, 8, 12, 1}}});
  EXPECT_GT(agreement(*compile()), 30);
}

TEST_F(K210, WarnsOfAConvolutionOnTheCpu) {
  calibrate(two_layers({1, 3, 8, 8}, 5), {{"x", {1, 3, 8, 8}}});
  EXPECT_THAT(compile()->kpu_layers(), ElementsAre("second"));
  EXPECT_THAT(monitor_.warnings(), ElementsAre(HasSubstr("'first': its kernel is 5x5")));
}

TEST_F(K210, ExplainsAFullKpuMemory) {
  // Each layer fits alone, but the first one's result is kept for the last.
  Net net;
  const ValueId kept = net.conv("kept", net.input("x", {1, 1, 128, 256}), 1, 24, 1);
  const ValueId deep = net.conv("c", net.conv("b", kept, 24, 30, 1), 30, 32, 1);
  calibrate(net.finish({deep, net.conv("last", net.conv("d", kept, 24, 30, 1), 30, 32, 1)}), {{"x", {1, 1, 128, 256}}});
  samples_.resize(1);
  EXPECT_THAT(error_of([&] { compile(); }, ErrorKind::limit), AllOf(HasSubstr("KPU memory"), HasSubstr("node 'c'")));
}

TEST_F(K210, RefusesSamplesThatWouldHangOrCrashIt) {
  calibrate(two_layers({1, 3, -1, -1}), {{"x", {1, 3, 8, 8}}});
  samples_[1]["x"] = noise({1, 3, 8, 9}, 1);
  EXPECT_THAT(error_of([&] { compile(); }), HasSubstr("[1, 3, 8, 9] in another"));
  samples_[1]["x"] = noise({1, 3, 8, 8}, 1, 0, std::numeric_limits<float>::max());
  EXPECT_THAT(error_of([&] { compile(); }), HasSubstr("beyond"));
}

TEST_F(K210, HeedsTheTimeLimit) {
  calibrate(two_layers({1, 3, 8, 8}), {{"x", {1, 3, 8, 8}}});
  options_.compile_timeout = 1e-6;
  EXPECT_THAT(error_of([&] { compile(); }, ErrorKind::limit), HasSubstr("--compile-timeout"));
}

TEST_F(K210, WritesItsDumps) {
  const TemporaryFolder folder;
  calibrate(two_layers({1, 3, 8, 8}), {{"x", {1, 3, 8, 8}}});
  compile({.switches = {.w_quant_type = "int8", .dump_dir = folder.path(), .dump_ir = true, .dump_quant_error = true}});
  EXPECT_TRUE(std::filesystem::exists(folder.path() / "kmodel_info.txt"));
  EXPECT_TRUE(std::filesystem::exists(folder.path() / "layer_quant_error.txt"));
}

TEST_F(K230, TakesOurRanges) { expect_our_range_to_hold(); }

TEST_F(K230, TakesSixteenBitActivationsAndWritesItsDumps) {
  const TemporaryFolder folder;
  options_.activations = Activations::int16;
  calibrate(two_layers({1, 3, 8, 8}), {{"x", {1, 3, 8, 8}}});
  EXPECT_GT(agreement(*compile({.switches = {.dump_dir = folder.path(), .dump_ir = true, .dump_quant_error = true}})),
            44);
  EXPECT_THAT(monitor_.warnings(), IsEmpty());
  EXPECT_TRUE(std::filesystem::exists(folder.path() / "0_BroadcastOutputNamesAfterImport"));
}

TEST_F(K230, TakesANewerOpsetAndOpenShapes) {
  calibrate(newer_forms(), {{"x", {1, 3, 8, 8}}});
  EXPECT_GT(agreement(*compile()), 20);
  EXPECT_THAT(monitor_.warnings(), IsEmpty());
}

TEST_F(K230, BakesALetterboxAndASwap) {
  bake_a_letterbox();
  EXPECT_GT(agreement(*compile()), 28);
  EXPECT_THAT(monitor_.warnings(), IsEmpty());
}

}  // namespace
}  // namespace octile::kendryte
