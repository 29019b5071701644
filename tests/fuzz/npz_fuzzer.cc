#include "arrays.h"

namespace octile::fuzz {

void npz(Input input) {
  if (!is_zip(input)) fail_input("that is for the npy fuzzer");
  read_arrays(input);
}

}  // namespace octile::fuzz

OCTILE_FUZZER(octile::fuzz::npz);
