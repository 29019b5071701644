#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "graph/graph.h"
#include "octile/inputs.h"
#include "octile/options.h"

namespace octile::judging {

/// Which of a model's inputs hold the image, the tokens and their mask. A name is empty where there is no such input.
struct InputForm {
  InputForm(const Graph& model, const Sample& sample);

  /// How many of the user's samples a feed holds.
  std::int64_t batch(const Sample& sample) const;
  /// Zeros if there is no image.
  ImageSize image_size(const Sample& sample) const;
  /// By row and position: whether it is more than padding. The mask of a decoder may also cover its cache.
  std::vector<bool> attended(const Sample& sample, std::int64_t rows, std::int64_t length) const;

  std::string lead, image, tokens, mask;
  bool channels_last = false;
  std::int64_t channels = 0;
};

/// Null if the feed lacks it.
const Tensor* find_input(const Sample& sample, const std::string& name);

}  // namespace octile::judging
