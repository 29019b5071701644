#include "base/home.h"

#include <iterator>
#include <string>

#include "base/platform/system.h"
#include "base/text.h"

namespace octile {

std::filesystem::path expand_home(const std::filesystem::path& path) {
  if (path.empty() || *path.begin() != "~") return path;
  std::string home = platform::environment("HOME");
  if (home.empty()) home = platform::environment("USERPROFILE");
  if (home.empty()) return path;
  std::filesystem::path expanded = path_from_utf8(home);
  for (auto part = std::next(path.begin()); part != path.end(); ++part) expanded /= *part;
  return expanded;
}

}  // namespace octile
