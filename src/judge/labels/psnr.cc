#include <algorithm>
#include <cmath>

#include "base/fail.h"
#include "base/text.h"
#include "data/images/feed.h"
#include "graph/convert.h"
#include "judge/findings.h"
#include "judge/image.h"
#include "judge/labels/geometry.h"
#include "judge/labels/pictures.h"

namespace octile::judging {
namespace {

class PsnrMetric final : public TrueMetric {
 public:
  explicit PsnrMetric(const MetricSetup& setup)
      : TrueMetric(setup),
        maker_(dynamic_cast<const ImageMaker&>(*setup.judge.findings().main)),
        references_(setup),
        geometry_(setup),
        ratios_(setup.models) {}

  void add(const LabelledFeed& feed) override {
    const Shape& shape = feed.outputs.front()[maker_.output()].shape();
    const auto [black, white] = maker_.levels();
    for (std::int64_t row = 0; row < std::min<std::int64_t>(shape.front(), std::ssize(feed.subjects)); ++row) {
      const Subject& subject = feed.subjects[row];
      const Tensor found =
          references_.find(subject, [&](const auto& file) { return read_as_output(file, subject, shape); });
      if (!count(subject, found.defined())) continue;
      if (!std::ranges::equal(std::span(found.shape()).subspan(1), std::span(shape).subspan(1)) &&
          references_.is_stack()) {
        fail_input("--labels '{}' holds images of shape {}, but the model gives {}. Save them as the model gives them",
                   utf8(path_), shape_text(found.shape()), shape_text(shape));
      }
      const std::vector<float> truth = to_floats(found);
      for (std::size_t model = 0; model < ratios_.size(); ++model) {
        std::vector<float> shown = to_floats(feed.outputs[model][maker_.output()].rows(row, 1));
        for (float& value : shown) value = std::clamp(value, black, white);
        const double peak = std::pow(white - black, 2) * static_cast<double>(truth.size());
        ratios_[model].push_back(decibels(peak, compare_values(truth, shown).noise));
      }
    }
  }

 private:
  /// Cropped or padded as the sample was, at the size and in the levels of the output.
  Tensor read_as_output(const std::filesystem::path& file, const Subject& subject, const Shape& shape) {
    const MapAxes axes = maker_.axes();
    const auto channels = static_cast<int>(axes.channels(shape));
    if (channels != 1 && channels != 3) fail_input("the model gives {} channels, and an image has 1 or 3", channels);
    const Preprocessing* given = geometry_.preprocessing(subject);
    Preprocessing steps = given != nullptr ? *given : Preprocessing();
    if (given != nullptr) steps.shorter_side = steps.shorter_side * axes.size(shape).height / given->input.size.height;
    steps.input = {
        .layout = axes.channel == 3 ? Layout::nhwc : Layout::nchw, .channels = channels, .size = axes.size(shape)};
    steps.bgr &= channels == 3;
    steps.scale = (maker_.levels().high - maker_.levels().low) / 255;
    steps.mean.assign(channels, -maker_.levels().low);
    steps.std.assign(channels, 1);
    return ImageFeed(file, steps).decode();
  }

  std::vector<ModelEvaluation> results() override {
    references_.check_all_used();
    const Interval limits = {-kUnchangedDb, kUnchangedDb};
    std::vector<ModelEvaluation> all;
    for (std::size_t model = 1; model < ratios_.size(); ++model) {
      std::vector<double> changes = ratios_[model];
      for (std::size_t i = 0; i < changes.size(); ++i) changes[i] -= ratios_.front()[i];
      all.push_back(paired_result("PSNR", "dB", mean_of(ratios_.front(), limits).value, mean_of(changes, {-200, 200})));
    }
    return all;
  }

  const ImageMaker& maker_;
  LabelPictures references_;
  ImageGeometry geometry_;
  std::vector<std::vector<double>> ratios_;  // by model and sample
};

}  // namespace

std::unique_ptr<TrueMetric> psnr_metric(const MetricSetup& setup) { return std::make_unique<PsnrMetric>(setup); }

}  // namespace octile::judging
