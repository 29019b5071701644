#pragma once

#include <set>
#include <string>
#include <vector>

#include "data/model_inputs.h"

namespace octile {

/// The inputs that the options give constants for.
std::set<std::string> constant_inputs_of(const ModelInputs& inputs);

/// The same feed, with its large tensors in temporary files.
Sample put_aside(Sample feed);
/// A copy in memory of such a feed.
Sample taken_back(Sample feed);

/// Data of feeds that were put aside. Each is in memory only while it is read. The `constants` are left out.
Data data_of(std::vector<Sample> feeds, const std::set<std::string>& constants = {});

}  // namespace octile
