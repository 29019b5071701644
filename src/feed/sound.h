#pragma once

// Feeds from recordings.

#include <filesystem>
#include <vector>

#include "data/model_inputs.h"
#include "feed/context.h"

namespace octile {

/// The input that sound or its features could go to. Null if there is none.
const FedInput* find_sound_input(const ModelInputs& inputs);

/// The recordings that a data path is, holds or lists. Empty if it stands for something else.
std::vector<std::filesystem::path> sound_files(const std::filesystem::path& data, Monitor& monitor);

/// Pieces, spread evenly over the recordings, and put aside. A streaming model gets frames with the states they met.
std::vector<Sample> feeds_from_sound(const std::filesystem::path& data, const std::vector<std::filesystem::path>& files,
                                     const FeedContext& context);

}  // namespace octile
