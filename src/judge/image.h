#pragma once

#include "judge/maps.h"
#include "judge/task_judge.h"

namespace octile::judging {

/// Makes an image: super-resolution, denoising, enhancement or style.
class ImageMaker final : public TaskJudge {
 public:
  ImageMaker(const Clues& clues, std::size_t output, MapAxes axes);

  Task task() const override { return Task::image; }
  std::vector<Claim> claims() const override { return {claim_}; }
  double loss(const Trial& trial) const override;
  std::unique_ptr<Meter> meter() const override;
  Answer answer(const Trial& trial) const override;

  std::size_t output() const { return claim_.output; }
  MapAxes axes() const { return axes_; }
  /// The values of black and of white.
  Extent levels() const { return levels_; }

 private:
  Claim claim_;
  MapAxes axes_;
  Extent levels_;
  double usual_power_ = 0;
};

SharedTaskJudge find_image_maker(const Clues& clues);

}  // namespace octile::judging
