#include "data/images/image.h"
#include "fuzz.h"

namespace octile::fuzz {

void bmp(Input input) {
  const Image image = decode_bmp(input);
  if (image.pixels.shape() != Shape{image.size.height, image.size.width, 3}) fail_internal("the size is wrong");
}

}  // namespace octile::fuzz

OCTILE_FUZZER(octile::fuzz::bmp);
