#pragma once

#include "judge/detect/detect.h"

namespace octile::judging {

/// Every candidate has a box and a score for each class.
struct DenseHead {
  enum class Activation { none, sigmoid, softmax };

  Columns boxes, scores;
  Columns objectness, extras;  ///< may have no columns; extras are keypoints or mask coefficients
  BoxForm form;
  Activation activation = Activation::none;  ///< that is still to be applied to the scores
  int background = -1;                       ///< the column of the scores that stands for no object
  bool cell_offsets = false;                 ///< centres count from their grid cell, and sizes are logarithms
  bool one_for_each_object = false;          ///< as DETR's queries are: no NMS, and no fixed place
  std::vector<OutputPart> parts;             ///< of the output that holds the boxes
};

SharedLayout dense_layout(DenseHead head);

struct GridCell {
  int x = 0, y = 0, stride = 0;
};

/// Of a head with one candidate for each cell at strides of 8, 16, 32 and perhaps 64. Nothing if their number differs.
std::optional<GridCell> grid_cell(ImageSize image, std::int64_t candidates, std::int64_t index);

}  // namespace octile::judging
