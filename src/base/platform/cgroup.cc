#include "base/platform/cgroup.h"

#include <algorithm>
#include <charconv>
#include <fstream>
#include <limits>
#include <string>

namespace octile::platform {
namespace {

namespace fs = std::filesystem;
using Number = std::optional<std::uint64_t>;

std::vector<std::string> split(std::string_view line, std::string_view separators) {
  std::vector<std::string> words;
  for (std::size_t start = 0; start < line.size();) {
    const std::size_t end = std::min(line.find_first_of(separators, start), line.size());
    if (end > start) words.emplace_back(line.substr(start, end - start));
    start = end + 1;
  }
  return words;
}

bool lists(std::string_view comma_separated, std::string_view word) {
  const std::vector<std::string> words = split(comma_separated, ",");
  return std::ranges::find(words, word) != words.end();
}

/// Nothing for "max" and "-1", the two spellings of no limit.
Number parse(std::string_view word) {
  std::uint64_t number = 0;
  if (std::from_chars(word.data(), word.data() + word.size(), number).ec != std::errc()) return std::nullopt;
  return number;
}

Number number_in(const fs::path& file, std::size_t position = 0) {
  std::ifstream stream(file);
  std::string line;
  std::getline(stream, line);
  const std::vector<std::string> words = split(line, " ");
  return position < words.size() ? parse(words[position]) : std::nullopt;
}

Number either(Number first, Number second) { return first ? first : second; }

Number least(Number a, Number b) { return a && b ? std::min(a, b) : either(a, b); }

/// mountinfo writes a space in a path as \040.
std::string unescaped(std::string_view word) {
  std::string result;
  for (std::size_t i = 0; i < word.size(); ++i) {
    int code = 0;
    const bool escape = word[i] == '\\' && i + 3 < word.size() &&
                        std::from_chars(word.data() + i + 1, word.data() + i + 4, code, 8).ec == std::errc();
    result += escape ? static_cast<char>(code) : word[i];
    if (escape) i += 3;
  }
  return result;
}

struct Membership {
  bool unified = true;  ///< version 2
  fs::path group;
};

/// Lines read "4:memory:/a/b" in version 1 and "0::/a/b" in version 2. Where both appear, the former has the
/// controller.
Membership membership(const fs::path& root, std::string_view controller) {
  Membership found;
  std::ifstream stream(root / "proc/self/cgroup");
  for (std::string line; std::getline(stream, line);) {
    const std::size_t first = line.find(':');
    const std::size_t second = line.find(':', first + 1);
    if (second == std::string::npos) continue;
    const std::string controllers = line.substr(first + 1, second - first - 1);
    if (lists(controllers, controller)) return {.unified = false, .group = line.substr(second + 1)};
    if (controllers.empty()) found.group = line.substr(second + 1);
  }
  return found;
}

/// A container sees only a subtree, `mounted`. If its group lies outside that, the top is all there is to go by.
std::vector<fs::path> lineage(const fs::path& mount_point, const fs::path& mounted, const fs::path& group) {
  std::vector<fs::path> folders = {mount_point};
  for (const fs::path& part : group.lexically_relative(mounted)) {
    if (part == "." || part == "..") break;
    folders.push_back(folders.back() / part);
  }
  return folders;
}

Number free_memory_in(const fs::path& folder) {
  constexpr std::uint64_t kUnlimited = std::uint64_t{1} << 62;  // version 1 writes a number just under 2^63
  const fs::path stat = folder / "memory.stat";
  const Number limit =
      least(least(number_in(folder / "memory.max"), number_in(folder / "memory.high")),
            least(number_in(folder / "memory.limit_in_bytes"), named_number(stat, "hierarchical_memory_limit")));
  if (!limit || *limit >= kUnlimited) return std::nullopt;
  const std::uint64_t usage =
      either(number_in(folder / "memory.current"), number_in(folder / "memory.usage_in_bytes")).value_or(0);
  const auto with_children = [&](const std::string& name) {
    return either(named_number(stat, "total_" + name), named_number(stat, name)).value_or(0);
  };
  const std::uint64_t held = usage - std::min(usage, with_children("active_file") + with_children("inactive_file"));
  return *limit - std::min(*limit, held);
}

Number cores_in(const fs::path& folder) {
  const Number quota = either(number_in(folder / "cpu.max"), number_in(folder / "cpu.cfs_quota_us"));
  const Number period = either(number_in(folder / "cpu.max", 1), number_in(folder / "cpu.cfs_period_us"));
  if (!quota || !period || *period == 0) return std::nullopt;
  return (*quota + *period - 1) / *period;
}

}  // namespace

std::vector<fs::path> cgroup_folders(const fs::path& root, std::string_view controller) {
  const Membership member = membership(root, controller);
  std::ifstream stream(root / "proc/self/mountinfo");
  for (std::string line; std::getline(stream, line);) {
    // "id parent device subtree mount-point options... - type source super-options"
    const std::size_t dash = line.find(" - ");
    if (dash == std::string::npos) continue;
    const std::vector<std::string> place = split(line.substr(0, dash), " ");
    const std::vector<std::string> kind = split(line.substr(dash + 3), " ");
    if (place.size() < 5 || kind.empty()) continue;
    if (member.unified ? kind.front() == "cgroup2" : kind.front() == "cgroup" && lists(kind.back(), controller)) {
      return lineage(root / fs::path(unescaped(place[4])).relative_path(), unescaped(place[3]), member.group);
    }
  }
  return {};
}

Number cgroup_free_memory(const std::vector<fs::path>& folders) {
  Number room;
  for (const fs::path& folder : folders) room = least(room, free_memory_in(folder));
  return room;
}

std::optional<int> cgroup_cores(const std::vector<fs::path>& folders) {
  Number cores;
  for (const fs::path& folder : folders) cores = least(cores, cores_in(folder));
  if (!cores) return std::nullopt;
  return static_cast<int>(std::clamp<std::uint64_t>(*cores, 1, std::numeric_limits<int>::max()));
}

Number named_number(const fs::path& file, std::string_view name) {
  std::ifstream stream(file);
  for (std::string line; std::getline(stream, line);) {
    if (!line.starts_with(name)) continue;
    const std::vector<std::string> words = split(line, " \t:");
    if (words.size() >= 2 && words[0] == name) return parse(words[1]);
  }
  return std::nullopt;
}

}  // namespace octile::platform
