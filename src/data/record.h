#pragma once

#include <filesystem>
#include <vector>

#include "octile/run_files.h"

namespace octile {

/// The files that a data path stands for. Empty if it cannot be listed, which is reported when it is read.
std::vector<std::filesystem::path> sample_files(const std::filesystem::path& data);

/// Adds those files to the run's inputs.
void record_samples(const std::filesystem::path& data, RunFiles& files);

}  // namespace octile
