#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "data/arrays/array_file.h"
#include "judge/labels/matching.h"

namespace octile::judging {

/// A mask or a reference image for each sample: a folder of images that are named as the samples are, or a .npy stack
/// in the order of the data.
class LabelPictures {
 public:
  explicit LabelPictures(const MetricSetup& setup);

  bool is_stack() const { return order_.has_value(); }
  /// The sample's row of the stack, or what `read` makes of its image. Undefined if it has none. Errors name the file.
  Tensor find(const Subject& subject, const std::function<Tensor(const std::filesystem::path&)>& read);
  void check_all_used() const;

 private:
  std::filesystem::path path_;
  std::vector<std::filesystem::path> files_;
  FileNames names_;
  std::unique_ptr<ArrayFile> stack_;
  std::optional<LabelOrder> order_;
};

}  // namespace octile::judging
