#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "judge/detect/average_precision.h"
#include "judge/labels/labels.h"

namespace octile::judging {

struct LabelledImage {
  ImageSize size = {1, 1};  ///< that the boxes are measured in
  std::int64_t id = 0;      ///< orders detections of equal score
  std::vector<TrueBox> objects;
};

class BoxLabels {
 public:
  virtual ~BoxLabels() = default;

  /// Nothing if the labels do not cover the sample.
  virtual std::optional<LabelledImage> find(const Subject& subject) = 0;
  /// Names by id. Empty if objects carry the model's own class numbers.
  virtual std::map<int, std::string> categories() const { return {}; }
};

/// A COCO JSON file, or a folder of YOLO text files.
std::unique_ptr<BoxLabels> open_box_labels(const std::filesystem::path& path, const Monitor& monitor);

}  // namespace octile::judging
