#include <algorithm>
#include <cmath>

#include "base/fail.h"
#include "base/files.h"
#include "base/text.h"
#include "data/images/image.h"
#include "graph/convert.h"
#include "judge/findings.h"
#include "judge/labels/geometry.h"
#include "judge/labels/pictures.h"
#include "judge/segment.h"

namespace octile::judging {
namespace {

/// Marks pixels that count for no class, as in Pascal VOC and Cityscapes.
constexpr int kIgnoredPixel = 255;

Tensor read_mask(const std::filesystem::path& file, ImageSize photo) {
  const Image image = decode_class_image(MappedFile(file).bytes());
  if (photo.height > 0 && !same_proportions(photo, image.size))
    fail_input("it is {}x{}, but its image is {}x{}", image.size.height, image.size.width, photo.height, photo.width);
  const std::span<const std::uint8_t> pixels = image.pixels.values<std::uint8_t>();
  const auto channels = static_cast<std::size_t>(image.pixels.shape()[2]);
  std::vector<std::uint8_t> classes;
  for (std::size_t at = 0; at < pixels.size(); at += channels) {
    if (pixels[at] != pixels[at + channels / 2] || pixels[at] != pixels[at + channels - 1])
      fail_input("it is in colour. Save masks as grey or palette PNG files, whose values are the classes");
    classes.push_back(pixels[at]);
  }
  return Tensor::of({image.size.height, image.size.width}, classes);
}

/// For each of `count` pixels along a side of the mask, the output's pixel that covers it, or -1.
std::vector<std::int64_t> covering_pixels(std::int64_t count, double start, double length, int outputs) {
  std::vector<std::int64_t> pixels;
  for (std::int64_t i = 0; i < count; ++i) {
    const double share = start + length * (static_cast<double>(i) + 0.5) / static_cast<double>(count);
    pixels.push_back(share >= 0 && share < 1 ? static_cast<std::int64_t>(share * outputs) : -1);
  }
  return pixels;
}

class IouMetric final : public TrueMetric {
 public:
  explicit IouMetric(const MetricSetup& setup)
      : TrueMetric(setup),
        segmenter_(dynamic_cast<const Segmenter&>(*setup.judge.findings().main)),
        masks_(setup),
        geometry_(setup),
        tables_(setup.models),
        pixels_(setup.models) {}

  void add(const LabelledFeed& feed) override {
    const ImageSize made = segmenter_.size(feed.outputs.front());
    const std::int64_t rows = feed.outputs.front()[segmenter_.head().output].shape().front();
    for (std::int64_t row = 0; row < std::min<std::int64_t>(rows, std::ssize(feed.subjects)); ++row) {
      const Subject& subject = feed.subjects[row];
      const Tensor mask = masks_.find(subject, [&](const auto& file) { return read_mask(file, subject.origin.image); });
      if (!count(subject, mask.defined())) continue;
      Shape sides = mask.shape();
      std::erase(sides, 1);
      if (sides.size() != 2)
        fail_input("--labels '{}' holds masks of shape {}. Give a class for each pixel", utf8(path_),
                   shape_text(mask.shape()));
      const Box extent = geometry_.extent_in_input(subject);
      const std::vector<std::int64_t> down = covering_pixels(sides[0], extent.top, extent.height(), made.height);
      const std::vector<std::int64_t> across = covering_pixels(sides[1], extent.left, extent.width(), made.width);
      std::vector<int> truth = classes_in(mask, subject), found(truth.size());
      for (std::size_t model = 0; model < tables_.size(); ++model) {
        const std::vector<int> classes = segmenter_.classes(feed.outputs[model], row);
        for (std::size_t i = 0; i < truth.size(); ++i) {
          const std::int64_t y = down[i / across.size()], x = across[i % across.size()];
          if (y < 0 || x < 0) truth[i] = -1;
          if (truth[i] < 0) continue;
          found[i] = classes[y * made.width + x];
          pixels_[model].above += found[i] == truth[i] ? 1 : 0;
          pixels_[model].below += 1;
        }
        tables_[model].add(truth, found);
      }
    }
  }

 private:
  /// A mask of two classes may be black and white, unless it also holds ones.
  std::vector<int> classes_in(const Tensor& mask, const Subject& subject) const {
    const std::vector<std::int64_t> values = to_integers(mask);
    const bool labels_only = segmenter_.head().form == ScoreHead::Form::labels;
    const auto count = static_cast<std::int64_t>(labels_only ? 1 << 16 : segmenter_.head().classes());
    const bool has_greys =
        std::ranges::any_of(values, [](std::int64_t value) { return value > 1 && value < kIgnoredPixel; });
    const bool by_brightness = count == 2 && (has_greys || std::ranges::count(values, 1) == 0);
    std::vector<int> classes;
    for (const std::int64_t value : values) {
      if (by_brightness) {
        classes.push_back(value > kIgnoredPixel / 2 ? 1 : 0);
      } else if (value == kIgnoredPixel || value < count) {
        classes.push_back(value == kIgnoredPixel || value < 0 ? -1 : static_cast<int>(value));
      } else {
        fail_input(
            "the mask of '{}' in '{}' holds the class {}, but the model's run from 0 to {}. Mark other pixels with 255",
            utf8(subject.origin.file), utf8(path_), value, count - 1);
      }
    }
    return classes;
  }

  std::vector<ModelEvaluation> results() override {
    masks_.check_all_used();
    if (pixels_.front().below == 0) fail_input("the masks in '{}' mark every pixel as one to ignore", utf8(path_));
    const int first_class = segmenter_.is_mask() ? 1 : 0;
    const auto accuracy = [&](std::size_t model) { return 100 * pixels_[model].above / pixels_[model].below; };
    std::vector<ModelEvaluation> all;
    for (std::size_t model = 1; model < tables_.size(); ++model) {
      const Estimate change = bootstrap(samples(), {-100, 100}, [&](std::span<const int> draws) {
        monitor_.check();
        return tables_[model].mean_iou(draws, first_class, 0) - tables_.front().mean_iou(draws, first_class, 0);
      });
      all.push_back(paired_result(segmenter_.is_mask() ? "IoU" : "mean IoU", "%",
                                  tables_.front().mean_iou(std::vector(samples(), 1), first_class, 0), change));
      all.back().others = {{"pixel accuracy", accuracy(0), accuracy(model)}};
    }
    return all;
  }

  const Segmenter& segmenter_;
  LabelPictures masks_;
  ImageGeometry geometry_;
  std::vector<OverlapTable> tables_;
  std::vector<Fraction> pixels_;
};

}  // namespace

std::unique_ptr<TrueMetric> iou_metric(const MetricSetup& setup) { return std::make_unique<IouMetric>(setup); }

}  // namespace octile::judging
