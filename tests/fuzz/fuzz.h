#pragma once

// Each NAME_fuzzer.cc defines one function with OCTILE_FUZZER. Compiled alone it is a libFuzzer entry point; a test
// that defines OCTILE_FUZZERS_IN_TEST can include several and call them with seeded mutations.

#include <cstddef>
#include <cstdint>
#include <span>

#include "octile/error.h"

namespace octile::fuzz {

using Input = std::span<const std::byte>;

/// Whether the input was accepted. Refusing it with an input error is fine; anything else that is thrown escapes.
inline bool accepts(void (*target)(Input), Input input) {
  try {
    target(input);
    return true;
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::input) throw;
    return false;
  }
}

}  // namespace octile::fuzz

#ifdef OCTILE_FUZZERS_IN_TEST
#define OCTILE_FUZZER(target) static_assert(true)
#else
#define OCTILE_FUZZER(target)                                                         \
  extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) { \
    octile::fuzz::accepts(target, std::as_bytes(std::span(data, size)));              \
    return 0;                                                                         \
  }                                                                                   \
  static_assert(true)
#endif
