#include "data/images/image.h"
#include "fuzz.h"

namespace octile::fuzz {

void image(Input input) {
  constexpr std::uint64_t kMostBytes = 1 << 20;  // a few bytes can claim a picture that is slow to fill
  const OpenImage open = open_image(input);
  if (pixel_count(open.size) + open.held_bytes > kMostBytes) return;
  if (decode_image(input).size != open.size) fail_internal("the size is not the header's");
}

}  // namespace octile::fuzz

OCTILE_FUZZER(octile::fuzz::image);
