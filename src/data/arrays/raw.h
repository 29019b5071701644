#pragma once

#include <cstdint>

#include "data/model_inputs.h"

namespace octile {

enum class RawFile { sample, stack };

/// The shape of the values in a file that holds nothing else, taken to be of the input's type. A stack gets a first
/// axis that counts its samples. Throws, without the file's name, unless the size allows exactly one reading.
Shape raw_shape(const FedInput& input, std::uint64_t bytes, RawFile kind);

}  // namespace octile
