// Pretrained models and real photos.

#include "data/fixtures.h"
#include "io/onnx.h"
#include "prepare/bake_preprocessing.h"
#include "prepare/prepare.h"
#include "runtime/session.h"

namespace octile {
namespace {

class Pretrained : public DataTest {
 protected:
  void SetUp() override {
    if (!std::filesystem::exists(shared)) GTEST_SKIP() << shared << " is absent";
  }

  std::vector<std::string> warnings_for(const std::string& name, const std::string& preset) {
    const Graph model = read_onnx(shared / "models" / (name + ".onnx"), monitor);
    options = {.samples = 3, .preprocess = preset};
    if (name == "yunet_n_dynamic" || name == "ppocr_cls") options.image_size = ImageSize{64, 192};
    Monitor listener;
    const auto source = open_source(shared / "imagenet/calibration", model, options, listener);
    while (const auto item = source->next()) item->load();
    return listener.warnings();
  }

  const std::filesystem::path shared = "../shared/data";
};

TEST_F(Pretrained, WrongScalesAreNoticedAndRightOnesAreNot) {
  for (const char* name : {"yolox_nano", "yunet_n_dynamic"}) {
    EXPECT_THAT(warnings_for(name, "raw"), IsEmpty()) << name;
    EXPECT_THAT(warnings_for(name, "unit"), testing::Contains(HasSubstr("0 to 255"))) << name;
  }
  for (const char* name : {"ultraface_rfb320", "deeplabv3", "ppocr_cls", "tbefn_180x320", "super_resolution_10"}) {
    EXPECT_THAT(warnings_for(name, "signed"), IsEmpty()) << name;
    EXPECT_THAT(warnings_for(name, "raw"), testing::Contains(HasSubstr("near 1"))) << name;
  }
}

TEST_F(Pretrained, SyntheticSamplesRun) {
  for (const auto& file : std::filesystem::directory_iterator(shared / "models")) {
    if (file.path().extension() != ".onnx") continue;
    const Graph model = read_onnx(file.path(), monitor);
    EXPECT_NO_THROW(Session(model, {.optimise = false}).run(synthetic_sample(model, {}, 1))) << file.path();
  }
}

TEST_F(Pretrained, ABakedModelAnswersAsTheOriginalDoes) {
  for (const auto& [name, preset] :
       {std::pair{"yolox_nano", "raw"}, {"deeplabv3", "signed"}, {"yunet_n_dynamic", "yolo"}}) {
    const Graph original = read_onnx(shared / "models" / (std::string(name) + ".onnx"), monitor);
    const Data photos = shared / "imagenet/calibration";
    options = {.samples = 1, .preprocess = preset, .bgr = true};
    const std::vector<float> wanted = to_floats(Session(original).run(feeds(photos, original).at(0)).at(0));
    options.bake_preprocessing = Layout::nhwc;
    Graph baked = prepare(original, {}, monitor).graph;
    bake_preprocessing(baked, options);
    check_model(baked);
    EXPECT_THAT(to_floats(Session(baked).run(feeds(photos, baked).at(0)).at(0)),
                testing::Pointwise(testing::FloatNear(1e-3), wanted))
        << name;
  }
}

TEST_F(Pretrained, UnusualImageFormsDecodeOrAreRefusedByName) {
  options = {.samples = kAllSamples, .preprocess = "imagenet"};
  const std::size_t decoded = feeds(shared / "image-forms", model_taking({{"x", fixed({1, 3, 16, 16})}})).size();
  EXPECT_GT(decoded, 350);
  EXPECT_THAT(monitor.warnings(),
              testing::Each(testing::AnyOf(HasSubstr("x12_"), HasSubstr("_dnl.jpg"), HasSubstr("are copies"))));
}

}  // namespace
}  // namespace octile
