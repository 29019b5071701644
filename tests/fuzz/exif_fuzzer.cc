#include "data/images/image.h"
#include "fuzz.h"

namespace octile::fuzz {

void exif(Input input) {
  const int orientation = exif_orientation(input);
  if (orientation < 1 || orientation > 8) fail_internal("there is no orientation {}", orientation);
  if (orientation == 1) fail_input("no turn was found");
}

}  // namespace octile::fuzz

OCTILE_FUZZER(octile::fuzz::exif);
