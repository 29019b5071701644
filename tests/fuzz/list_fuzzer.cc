#include "data/list_file.h"
#include "fuzz.h"

namespace octile::fuzz {

void list(Input input) {
  const auto exists = [](const std::string& name) { return name.ends_with(".png"); };
  for (const std::string& name : parse_sample_list(input, "list", exists).found) {
    if (!exists(name)) fail_internal("a name was not checked");
  }
}

}  // namespace octile::fuzz

OCTILE_FUZZER(octile::fuzz::list);
