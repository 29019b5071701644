#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <string_view>

#include "octile/error.h"
#include "options/check.h"
#include "options/config.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  try {
    const octile::Config config = octile::parse_config({reinterpret_cast<const char*>(data), size}, "folder");
    octile::check_options(config.options, octile::Command::quantize);
    octile::check_options_for_data(config.options, !config.data.empty());
  } catch (const octile::Error& error) {
    if (error.kind() != octile::ErrorKind::input) std::abort();
  }
  return 0;
}
