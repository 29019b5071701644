#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "data/model_inputs.h"

namespace octile {

/// How many of the user's samples fill whole batches, if each gives what `example` holds. 1 unless the model's batch
/// size is fixed.
std::size_t samples_in_group(const ModelInputs& inputs, const std::vector<Sample>& example);

/// Splits and joins samples, which fit the model but for their batch size, into feeds that fit it. The last fixed
/// batch is filled by repeating rows.
std::vector<Sample> rebatched(const ModelInputs& inputs, std::vector<Sample> samples, const std::string& label);

}  // namespace octile
