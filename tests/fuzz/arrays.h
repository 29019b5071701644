#pragma once

#include <sstream>

#include "data/arrays/array_file.h"
#include "fuzz.h"

namespace octile::fuzz {

/// Reads each array whole, and then its last and first rows.
inline void read_arrays(Input input) {
  ArrayFile file(std::make_unique<std::istringstream>(std::string(as_text(input))));
  for (StoredArray& array : file.arrays()) {
    if (array.read().shape() != array.shape()) fail_internal("an array is not of its stated shape");
    if (array.shape().empty() || array.shape().front() == 0) continue;
    array.read_row(array.shape().front() - 1);
    array.read_row(0);
  }
}

}  // namespace octile::fuzz
