#include "folder/staged_folder.h"

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <nlohmann/json.hpp>

#include "base/fail.h"
#include "base/files.h"
#include "base/hash.h"
#include "base/platform/system.h"
#include "base/text.h"
#include "base/text_file.h"
#include "folder/layout.h"

namespace octile {
namespace {

namespace fs = std::filesystem;

bool lies_in(const fs::path& inner, const fs::path& outer) {
  std::error_code absent;
  for (fs::path place = inner; place.has_relative_path(); place = place.parent_path()) {
    if (fs::equivalent(place, outer, absent)) return true;
  }
  return false;
}

/// Each file's size, with a hash for the small ones, which people edit.
nlohmann::json contents_of(const fs::path& folder) {
  constexpr std::uintmax_t kMostHashedBytes = 1'000'000;
  nlohmann::json files = nlohmann::json::object();
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(folder)) {
    const std::u8string name = entry.path().lexically_relative(folder).generic_u8string();
    if (fs::is_directory(entry.symlink_status()) || entry.path() == folder / kManifestName ||
        entry.path().filename() == ".DS_Store")
      continue;
    const std::uintmax_t size = entry.is_regular_file() ? entry.file_size() : 0;
    const bool hashed = size > 0 && size <= kMostHashedBytes;
    files[std::string(name.begin(), name.end())] =
        hashed ? text("{} bytes, {:016x}", size, hash_text(read_bytes(entry.path(), "a file of the output")))
               : text("{} bytes", size);
  }
  return files;
}

}  // namespace

StagedFolder::StagedFolder(const fs::path& destination, const fs::path& source)
    : named_(destination), destination_(fs::weakly_canonical(fs::absolute(destination))) {
  if (!destination_.has_filename()) destination_ = destination_.parent_path();
  if (lies_in(destination_, source) || lies_in(fs::canonical(source), destination_))
    fail_input("-o '{}' overlaps the model's folder '{}'. Name a folder elsewhere", utf8(named_), utf8(source));
  if (lower_case(utf8(destination_.extension())) == ".onnx")
    fail_input("-o '{}' names a file, but the result of a folder is a folder. Name one, or quantize a single file",
               utf8(named_));
  require_replaceable();
  scratch_ = Scratch::create(Scratch::Kind::folder, destination_.parent_path());
  if (!scratch_)
    fail_input("cannot write '{}': {}. Choose a place that exists and is writable", utf8(named_), std::strerror(errno));
  fs::create_directory(path());
}

void StagedFolder::require_replaceable() const {
  std::error_code absent;
  if (!fs::exists(destination_, absent)) return;
  if (!fs::is_directory(destination_, absent)) fail_input("-o '{}' is a file. Name a folder", utf8(named_));
  if (fs::is_empty(destination_, absent)) return;
  const fs::path manifest = destination_ / kManifestName;
  if (!fs::exists(manifest, absent))
    fail_input("-o '{}' holds files that octile did not write, and they would be lost. Name another folder",
               utf8(named_));
  const nlohmann::json written = nlohmann::json::parse(read_text(manifest), nullptr, false);
  const nlohmann::json found = contents_of(destination_);
  for (const auto& [name, state] : found.items()) {
    if (written.contains("files") && written["files"].contains(name) && written["files"][name] == state) continue;
    fail_input(
        "-o '{}' holds '{}', which octile did not write so, and it would be lost. Move it, or name another folder",
        utf8(named_), name);
  }
}

fs::path StagedFolder::place_for(const fs::path& name) const {
  fs::create_directories((path() / name).parent_path());
  return path() / name;
}

void StagedFolder::copy(const fs::path& from, const fs::path& name) const {
  std::error_code failure;
  fs::copy_file(from, place_for(name), failure);
  if (failure) fail_input("cannot copy '{}' to '{}': {}", utf8(from), utf8(named_), failure.message());
  // The Hub's cache keeps its files read-only.
  fs::permissions(place_for(name), fs::perms::owner_write, fs::perm_options::add, failure);
}

void StagedFolder::commit() {
  const nlohmann::json manifest = {{"format", "octile folder"}, {"version", 1}, {"files", contents_of(path())}};
  write_file(path() / kManifestName, manifest.dump(2, ' ', false, nlohmann::json::error_handler_t::replace) + "\n");
  require_replaceable();
  const fs::path old = scratch_->path() / "old";
  std::error_code failure, ignored;
  if (fs::exists(destination_, ignored)) fs::rename(destination_, old, failure);
  if (!failure) fs::rename(path(), destination_, failure);
  if (!failure) return;
  fs::rename(old, destination_, ignored);
  fail_input("cannot write '{}': {}. Close what has it open, or name another folder", utf8(named_), failure.message());
}

}  // namespace octile
