#include "data/images/image.h"
#include "fuzz.h"

namespace octile::fuzz {

void bmp(Input input) {
  const OpenImage image = open_bmp(input);
  if (image.start(ImageWindow::whole(image.size)).size != image.size) fail_internal("the size is wrong");
}

}  // namespace octile::fuzz

OCTILE_FUZZER(octile::fuzz::bmp);
