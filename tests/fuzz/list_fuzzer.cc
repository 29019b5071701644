#include "data/bytes.h"
#include "data/list_file.h"
#include "fuzz.h"

namespace octile::fuzz {

void list(Input input) {
  const auto find = [](const std::string& name) {
    return name.ends_with(".png") ? std::optional<std::filesystem::path>("found") : std::nullopt;
  };
  for (const std::vector<ListedFile>& line : parse_sample_list(as_text(input), "list", find).lines) {
    for (const ListedFile& file : line) {
      if (file.exists && file.path != "found") fail_internal("a name was not checked");
    }
  }
}

}  // namespace octile::fuzz

OCTILE_FUZZER(octile::fuzz::list);
