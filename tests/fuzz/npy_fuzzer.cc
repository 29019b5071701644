#include "arrays.h"

namespace octile::fuzz {

void npy(Input input) {
  if (is_zip(input)) fail_input("that is for the npz fuzzer");
  read_arrays(input);
}

}  // namespace octile::fuzz

OCTILE_FUZZER(octile::fuzz::npy);
