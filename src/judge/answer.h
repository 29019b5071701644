#pragma once

#include <string>
#include <vector>

#include "octile/tensor.h"

namespace octile {

/// What a model answers for one sample, in a form that a report can draw. A task fills only the fields that suit it.
struct Answer {
  /// Its sides are shares of the width and the height of the model's input.
  struct Box {
    float left = 0, top = 0, right = 0, bottom = 0;
    float score = 0;
    std::string label;
  };
  struct Choice {
    std::string label;
    float probability = 0;
  };

  std::vector<Box> boxes;       ///< the surest first
  std::vector<Choice> classes;  ///< the likeliest first
  Tensor mask;                  ///< uint8 [height, width]: each pixel's class, modulo 256
  Tensor image;                 ///< uint8 [height, width, 1 or 3]
  std::string text;             ///< decoded symbols, as numbers where the model does not name them
};

}  // namespace octile
