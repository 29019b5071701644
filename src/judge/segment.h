#pragma once

#include <map>

#include "judge/maps.h"
#include "judge/scores.h"

namespace octile::judging {

/// Chooses a class for each pixel.
class Segmenter final : public TaskJudge {
 public:
  Segmenter(const Clues& clues, const ScoreHead& head, MapAxes axes);

  Task task() const override { return Task::segment; }
  std::vector<Claim> claims() const override { return {head_.claim()}; }
  double loss(const Trial& trial) const override;
  std::unique_ptr<Meter> meter() const override;
  Answer answer(const Trial& trial) const override;

  const ScoreHead& head() const { return head_; }
  /// Whether one score tells a foreground from the rest.
  bool is_mask() const { return head_.width == 1 && head_.form != ScoreHead::Form::labels; }
  ImageSize size(const Outputs& outputs) const { return axes_.size(outputs[head_.output].shape()); }
  /// The class of each pixel of one row of the batch.
  std::vector<int> classes(const Outputs& outputs, std::int64_t row) const;

 private:
  ErrorSums mask_errors(const Outputs& reference, const Outputs& measured) const;

  ScoreHead head_;
  MapAxes axes_;
  double usual_cover_ = 0;
};

/// Intersections and unions of pixels, by image and class.
class OverlapTable {
 public:
  /// Pixels whose truth is below 0 are left out.
  void add(std::span<const int> truth, std::span<const int> found);
  std::size_t images() const { return images_.size(); }
  /// From 0 to 100, over the classes from `first_class` on that cover at least `least_share` of the pixels. `draws`
  /// says how often each image counts.
  double mean_iou(std::span<const int> draws, int first_class, double least_share) const;

 private:
  std::vector<std::map<int, Fraction>> images_;
};

SharedTaskJudge find_segmenter(const Clues& clues);

}  // namespace octile::judging
