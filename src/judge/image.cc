#include "judge/image.h"

#include <algorithm>
#include <cmath>

namespace octile::judging {
namespace {

/// The variance of a photo, as a share of its squared range. With it, a PSNR of 35 dB reads as 25 dB.
constexpr double kPhotoVariance = 0.1;

/// The usual range that the values keep to, allowing for overshoot. Otherwise their own.
Extent levels_for(Extent seen) {
  for (const Extent usual : {Extent{0, 1}, Extent{-1, 1}, Extent{0, 255}}) {
    const float range = usual.high - usual.low;
    const bool inside = seen.low >= usual.low - range / 2 && seen.high <= usual.high + range;
    if (inside && seen.high - seen.low >= range / 16) return usual;
  }
  return seen;
}

class PsnrMeter final : public Meter {
 public:
  explicit PsnrMeter(const ImageMaker& judge) : judge_(judge) {}

  void add(const Trial& trial) override {
    const Tensor &expected = trial.reference[judge_.output()], &got = trial.measured[judge_.output()];
    const double range = judge_.levels().high - judge_.levels().low;
    for (std::int64_t row = 0; row < expected.shape().front(); ++row) {
      const Tensor image = expected.rows(row, 1);
      const double noise = compare_whole(image, got.rows(row, 1)).noise;
      ratios_.push_back(decibels(range * range * static_cast<double>(image.size()), noise));
    }
  }
  TaskFigure figure() const override {
    return figure_of("PSNR", mean_of(ratios_, {-kUnchangedDb, kUnchangedDb}), ratios_.size(), "dB");
  }

 private:
  const ImageMaker& judge_;
  std::vector<double> ratios_;
};

}  // namespace

ImageMaker::ImageMaker(const Clues& clues, std::size_t output, MapAxes axes)
    : claim_{.output = output, .rank = clues.shape(output).size()}, axes_(axes) {
  std::vector<float> ends;
  for (const Outputs& outputs : clues.references) {
    const Tensor& image = outputs[output];
    const Extent extent = extent_of(image.values<float>());
    ends.insert(ends.end(), {extent.low, extent.high});
    usual_power_ += compare_whole(image, image).signal / static_cast<double>(image.size() * clues.references.size());
  }
  levels_ = levels_for(extent_of(ends));
}

double ImageMaker::loss(const Trial& trial) const {
  const ErrorSums sums = compare_whole(trial.reference[output()], trial.measured[output()]);
  const auto count = static_cast<double>(trial.reference[output()].size());
  // A dark image is held to its own power.
  const double most = kPhotoVariance * std::pow(levels_.high - levels_.low, 2) * count;
  return steady_ratio(sums.noise, std::min(sums.signal, most), std::min(usual_power_ * count, most));
}

std::unique_ptr<Meter> ImageMaker::meter() const { return std::make_unique<PsnrMeter>(*this); }

Answer ImageMaker::answer(const Trial& trial) const {
  return {.image = to_picture(trial.measured[output()], axes_, levels_)};
}

SharedTaskJudge find_image_maker(const Clues& clues) {
  const ImageSize given = clues.inputs.image_size(clues.samples.front());
  for (const std::size_t output : clues.outputs_with(Role::signal)) {
    const Shape& shape = clues.shape(output);
    const std::optional<MapAxes> axes = map_axes(clues, output);
    if (!axes) continue;
    const std::int64_t channels = axes->channels(shape);
    // One channel from a colour image is a depth map or a mask.
    const bool shown = shape.size() == 4 && (channels == 3 || channels == clues.inputs.channels) &&
                       4 * axes->size(shape).height >= 3 * given.height;
    if (clues.asked ? channels <= 4 : shown) return std::make_shared<ImageMaker>(clues, output, *axes);
  }
  return nullptr;
}

}  // namespace octile::judging
