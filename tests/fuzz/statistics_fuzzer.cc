// A libFuzzer entry for statistics files. tests/data/version1.stats is a good first input.

#include "statistics_fuzzer.h"

#include <cstddef>

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  octile::exercise_statistics({reinterpret_cast<const char*>(data), size});
  return 0;
}
