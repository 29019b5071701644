#include "base/scratch.h"

#include <cerrno>
#include <charconv>
#include <chrono>
#include <fstream>
#include <optional>
#include <random>

#include "base/fail.h"

namespace octile {
namespace {

// Some network file systems keep locks on each machine, so another machine's lock may not show here.
constexpr auto kAgeOfOtherHostsLitter = std::chrono::hours(7 * 24);

/// FNV-1a. It guards against coincidence only.
std::uint32_t short_hash(std::string_view letters) {
  std::uint32_t hash = 2166136261U;
  for (const char letter : letters) hash = (hash ^ static_cast<unsigned char>(letter)) * 16777619U;
  return hash;
}

struct ScratchName {
  Scratch::Kind kind = Scratch::Kind::folder;
  std::uint64_t random = 0;
  std::uint32_t host = 0;

  std::string spelled() const {
    const std::string word = text("octile-{:016x}-{:08x}", random, host);
    const std::string checked = text("{}-{:08x}", word, short_hash(word));
    return kind == Scratch::Kind::folder ? checked : "." + checked + ".partial";
  }
};

std::optional<ScratchName> parse_scratch_name(const std::filesystem::path& path) {
  constexpr std::size_t kRandomAt = 7, kHostAt = 24, kLength = 41;
  const std::u8string spelling = path.filename().u8string();
  const std::string name(spelling.begin(), spelling.end());
  if (name.size() < kLength) return std::nullopt;
  const bool hidden = name.front() == '.';
  ScratchName parsed{hidden ? Scratch::Kind::partial_file : Scratch::Kind::folder};
  const char* word = name.data() + (hidden ? 1 : 0);
  std::from_chars(word + kRandomAt, word + kRandomAt + 16, parsed.random, 16);
  std::from_chars(word + kHostAt, word + kHostAt + 8, parsed.host, 16);
  return parsed.spelled() == name ? std::optional(parsed) : std::nullopt;
}

std::uint32_t this_host() { return short_hash(platform::host_name()); }

bool may_be_litter(const std::filesystem::directory_entry& entry) {
  const std::optional<ScratchName> name = parse_scratch_name(entry.path());
  if (!name) return false;
  std::error_code failure;
  const auto expected =
      name->kind == Scratch::Kind::folder ? std::filesystem::file_type::directory : std::filesystem::file_type::regular;
  if (entry.symlink_status(failure).type() != expected) return false;
  if (name->host == this_host()) return true;
  const std::filesystem::file_time_type written = entry.last_write_time(failure);
  return !failure && written < std::filesystem::file_time_type::clock::now() - kAgeOfOtherHostsLitter;
}

bool make_empty(Scratch::Kind kind, const std::filesystem::path& path) {
  if (kind == Scratch::Kind::partial_file) return std::ofstream(path, std::ios::binary).is_open();
  std::error_code failure;
  if (!std::filesystem::create_directory(path, failure)) {
    errno = failure.default_error_condition().value();
    return false;
  }
  std::filesystem::permissions(path, std::filesystem::perms::owner_all, failure);
  return true;
}

}  // namespace

std::unique_ptr<Scratch> Scratch::create(Kind kind, const std::filesystem::path& place) {
  constexpr int kAttempts = 8;
  clear_litter(place);
  std::random_device device;
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    const ScratchName name{kind, std::uint64_t{device()} << 32U | device(), this_host()};
    const std::filesystem::path path = place / name.spelled();
    if (!make_empty(kind, path)) break;
    platform::PathLock lock = platform::lock_as_used(path);
    // Another run may have taken it for litter before it was locked.
    if (platform::stamp_of(path)) return std::make_unique<Scratch>(path, std::move(lock));
  }
  return nullptr;
}

Scratch::~Scratch() {
  lock_.reset();  // Windows and NFS cannot remove what is open
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

bool has_scratch_name(const std::filesystem::path& path) { return parse_scratch_name(path).has_value(); }

void clear_litter(const std::filesystem::path& place) {
  std::error_code failure, ignored;
  for (std::filesystem::directory_iterator next(place, failure), end; !failure && next != end;
       next.increment(failure)) {
    if (!may_be_litter(*next)) continue;
    if (const platform::PathLock lock = platform::lock_if_unused(next->path())) {
      std::filesystem::remove_all(next->path(), ignored);
    }
  }
}

void clear_temporary_litter() {
  std::error_code failure;
  const std::filesystem::path place = std::filesystem::temp_directory_path(failure);
  if (!failure) clear_litter(place);
}

}  // namespace octile
