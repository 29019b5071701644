#include "base/file_watch.h"

#include <algorithm>
#include <map>
#include <mutex>

#include "base/fail.h"
#include "base/scratch.h"
#include "base/text.h"

namespace octile {
namespace {

struct Mappings {
  struct Entry {
    const std::byte* end = nullptr;
    std::shared_ptr<FileWatch> file;
  };

  const Entry* holding(const void* address) const {
    const auto* byte = static_cast<const std::byte*>(address);
    const auto after = by_start.upper_bound(byte);
    if (after == by_start.begin()) return nullptr;
    const Entry& entry = std::prev(after)->second;
    return std::less<>()(byte, entry.end) ? &entry : nullptr;
  }

  // The fault handler takes this too. That is safe because no thread reads a mapped page while it holds it.
  std::mutex mutex;
  std::map<const std::byte*, Entry> by_start;
};

Mappings& all_mappings() {
  static auto* const mappings = new Mappings;  // never destroyed, since Python frees results after static destruction
  return *mappings;
}

}  // namespace

FileWatch::FileWatch(const std::filesystem::path& path) {
  std::error_code failure;
  path_ = platform::real_path(path, failure);
  if (failure) path_ = path;
  stamp_ = platform::stamp_of(path_);
  is_temporary_ = has_scratch_name(path_.parent_path());
}

bool FileWatch::changed() const noexcept {
  const std::optional<platform::FileStamp> now = platform::stamp_of(path_);
  if (lost_pages_ || !now || !stamp_) return lost_pages_ || now || stamp_;
  if (now->identity != stamp_->identity || now->size != stamp_->size || now->written != stamp_->written) return true;
  // A copy may restore the time of writing. The other time then tells, unless chmod or ln explains it.
  return now->changed != stamp_->changed && now->permissions == stamp_->permissions && now->links == stamp_->links;
}

void FileWatch::require_unchanged(std::string_view what) const {
  if (!changed()) return;
  fail_input("{} changed during the run: '{}' was written, replaced or removed. Run again, on a copy if need be", what,
             utf8(path_));
}

std::shared_ptr<FileWatch> FileWatch::behind(const void* address) {
  const std::lock_guard lock(all_mappings().mutex);
  const Mappings::Entry* entry = all_mappings().holding(address);
  return entry != nullptr && !entry->file->is_temporary_ ? entry->file : nullptr;
}

void FileWatch::add_mapping(std::span<const std::byte> bytes, std::shared_ptr<FileWatch> file) {
  if (bytes.empty()) return;
  static std::once_flag installed;
  std::call_once(installed, [] { platform::survive_lost_pages(claim_lost_page); });
  const std::lock_guard lock(all_mappings().mutex);
  all_mappings().by_start[bytes.data()] = {bytes.data() + bytes.size(), std::move(file)};
}

void FileWatch::remove_mapping(std::span<const std::byte> bytes) {
  const std::lock_guard lock(all_mappings().mutex);
  all_mappings().by_start.erase(bytes.data());
}

bool FileWatch::claim_lost_page(const void* address) {
  const std::lock_guard lock(all_mappings().mutex);
  if (const Mappings::Entry* entry = all_mappings().holding(address)) {
    // Nothing checks the temporary files, so zeros from one would pass for data.
    if (entry->file->is_temporary_) return false;
    entry->file->lost_pages_ = true;
    return true;
  }
  return std::ranges::any_of(all_mappings().by_start, [](const auto& each) {
    return each.second.file->loans_ > 0 && each.second.file->changed();
  });
}

FileLoan::FileLoan(std::vector<std::shared_ptr<FileWatch>> files) : files_(std::move(files)) {
  for (const auto& file : files_) ++file->loans_;
}

FileLoan::~FileLoan() {
  for (const auto& file : files_) --file->loans_;
}

void FileLoan::require_unchanged() const {
  for (const auto& file : files_) file->require_unchanged("the model");
}

}  // namespace octile
