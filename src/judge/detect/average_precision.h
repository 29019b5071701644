#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "judge/detect/boxes.h"

namespace octile::judging {

struct TrueBox {
  Box box;
  int label = 0;
  bool crowd = false;  ///< covers many objects: what is found inside it is neither right nor wrong
};

/// COCO's mean average precision: over IoU from 0.5 to 0.95, 101 recalls and 100 detections of a class in an image. It
/// keeps 12 bytes for each detection.
class AveragePrecision {
 public:
  /// Adds an image. Its detections are in order of score. Among equal scores, the image with the lower id goes first.
  void add(std::span<const TrueBox> truth, std::span<const Detection> found, std::int64_t id = 0);

  std::size_t images() const { return ids_.size(); }
  std::size_t objects() const { return objects_; }
  /// Call it once all images are added, and before `mean`.
  void rank();
  /// From 0 to 100, over the classes that have objects; 0 if none has. `draws` says how often each image counts.
  /// `thresholds` counts from IoU 0.5 in steps of 0.05.
  double mean(std::span<const int> draws, int thresholds = kThresholds) const;

  static constexpr int kThresholds = 10;

 private:
  struct Outcome {
    float score = 0;
    std::uint32_t image = 0;
    std::uint16_t right = 0, ignored = 0;  // one bit for each threshold
  };
  struct Category {
    std::vector<Outcome> outcomes;
    std::vector<std::uint32_t> object_images;
  };

  std::map<int, Category> categories_;
  std::vector<std::int64_t> ids_;  // by image
  std::size_t objects_ = 0;
};

}  // namespace octile::judging
