#include "data/listing.h"

#include <algorithm>
#include <array>
#include <fstream>
#include <set>

#include "base/fail.h"
#include "base/files.h"
#include "base/text.h"
#include "data/arrays/npy.h"
#include "data/arrays/zip.h"
#include "data/images/image.h"
#include "data/limits.h"
#include "data/list_file.h"

namespace octile {
namespace {

namespace fs = std::filesystem;

enum class Content { image, array, archive, unsupported_image, other };

Content content_by_signature(const fs::path& file) {
  std::array<char, 32> start{};
  std::ifstream(file, std::ios::binary).read(start.data(), start.size());
  const Bytes bytes = std::as_bytes(std::span(start));
  if (is_image(bytes)) return Content::image;
  if (is_npy(bytes)) return Content::array;
  return is_zip(bytes) ? Content::archive : Content::other;
}

bool is_among(const std::string& word, std::initializer_list<std::string_view> words) {
  return std::ranges::find(words, word) != words.end();
}

/// A usual ending is trusted here, so that listing opens few files and a damaged one is named when it is read.
Content content_of(const fs::path& file) {
  const std::string ending = lower_case(utf8(file.extension()));
  if (is_among(ending, {".jpg", ".jpeg", ".png", ".webp", ".bmp"})) return Content::image;
  if (is_among(ending, {".npy", ".npz"})) return Content::array;
  const Content content = content_by_signature(file);
  const bool unsupported =
      is_among(ending, {".gif", ".tif", ".tiff", ".heic", ".heif", ".avif", ".jxl", ".ppm", ".pgm"});
  return content == Content::other && unsupported ? Content::unsupported_image : content;
}

class FolderWalk {
 public:
  FolderWalk(const fs::path& root, Monitor& monitor) : monitor_(monitor) { enter(root, 0); }

  std::vector<fs::path> images, arrays, unsupported;

 private:
  std::vector<fs::directory_entry> visible_entries(const fs::path& folder) {
    std::vector<fs::directory_entry> entries;
    std::error_code failure;
    for (fs::directory_iterator next(folder, failure); !failure && next != fs::end(next); next.increment(failure)) {
      monitor_.check();
      if (++entries_ > kMostFolderEntries) {
        fail_input("'{}' takes the data over {} files. Give a smaller folder, or a list", utf8(folder),
                   kMostFolderEntries);
      }
      const std::string name = utf8(next->path().filename());
      if (!name.starts_with('.') && name != "__MACOSX" && name != "@eaDir") entries.push_back(*next);
    }
    if (failure) monitor_.warn(text("skipped the folder '{}': {}", utf8(folder), failure.message()));
    std::ranges::sort(
        entries, {}, [](const fs::directory_entry& entry) -> auto& { return entry.path().native(); });
    return entries;
  }

  void enter(const fs::path& folder, int depth) {
    std::error_code ignored;
    if (!entered_.insert(fs::canonical(folder, ignored)).second) return;  // links may form a loop
    if (depth > kMostFolderDepth) fail_input("'{}' lies more than {} folders deep", utf8(folder), kMostFolderDepth);
    for (const fs::directory_entry& entry : visible_entries(folder)) {
      monitor_.check();
      if (entry.is_directory(ignored)) {
        enter(entry.path(), depth + 1);
      } else if (entry.is_regular_file(ignored) || !entry.exists(ignored)) {  // a dead link is named when it is read
        add(entry.path());
      }
    }
  }

  void add(const fs::path& file) {
    const Content content = content_of(file);
    if (content == Content::image) images.push_back(file);
    if (content == Content::array) arrays.push_back(file);
    if (content == Content::unsupported_image) unsupported.push_back(file);
  }

  Monitor& monitor_;
  std::set<fs::path> entered_;
  std::size_t entries_ = 0;
};

void warn_of_skipped(const std::vector<fs::path>& files, std::string_view noun, std::string_view why,
                     Monitor& monitor) {
  if (files.empty()) return;
  monitor.warn(text("skipped {}, such as '{}': {}", counted(files.size(), noun), utf8(files.front()), why));
}

Listing list_folder(const fs::path& folder, Monitor& monitor) {
  FolderWalk walk(folder, monitor);
  warn_of_skipped(walk.unsupported, "image", "only JPEG, PNG, WebP and BMP are read", monitor);
  if (walk.images.empty() && walk.arrays.empty()) {
    fail_input("'{}' holds no samples. Put JPEG, PNG, WebP or BMP images there, or .npz or .npy files", utf8(folder));
  }
  if (walk.images.size() > walk.arrays.size()) {
    warn_of_skipped(walk.arrays, "array file", "the folder holds more images than arrays", monitor);
    return {Listing::Kind::images, std::move(walk.images)};
  }
  warn_of_skipped(walk.images, "image", "the folder's samples are arrays", monitor);
  return {Listing::Kind::arrays, std::move(walk.arrays)};
}

Listing list_from_text(const fs::path& list, Monitor& monitor) {
  std::error_code ignored;
  if (fs::file_size(list, ignored) > kMostListBytes) {
    fail_input("'{}' is not a .npy or .npz file or an image, and is too large for a list of samples", utf8(list));
  }
  const auto exists = [&](const std::string& name) {
    monitor.check();
    return fs::is_regular_file(list.parent_path() / path_from_utf8(name), ignored);
  };
  const SampleList names = parse_sample_list(MappedFile(list).bytes(), utf8(list), exists);
  if (!names.missing.empty()) {
    monitor.warn(text("skipped {} of '{}' naming no file: {}", counted(names.missing.size(), "line"), utf8(list),
                      listed(names.missing)));
  }
  Listing listing;
  for (const std::string& name : names.found) listing.files.push_back(list.parent_path() / path_from_utf8(name));
  for (const fs::path& file : listing.files) {
    monitor.check();
    const Content content = content_of(file);
    if (content == Content::other || content == Content::unsupported_image) continue;
    listing.kind = content == Content::image ? Listing::Kind::images : Listing::Kind::arrays;
    return listing;
  }
  fail_input("'{}' lists no JPEG, PNG, WebP, BMP, .npz or .npy file", utf8(list));
}

}  // namespace

Listing list_samples(const fs::path& path, Monitor& monitor) {
  std::error_code failure;
  const fs::file_status status = fs::status(path, failure);
  if (fs::is_directory(status)) return list_folder(path, monitor);
  if (!fs::is_regular_file(status)) {
    fail_input("cannot read the data '{}': {}. Give a folder, a .npy or .npz file, or a text file that lists samples",
               utf8(path), failure ? failure.message() : "it is not a file or a folder");
  }
  const Content content = content_of(path);
  if (content == Content::other) return list_from_text(path, monitor);
  const bool arrays = content == Content::array || content == Content::archive;
  return {arrays ? Listing::Kind::stack : Listing::Kind::images, {path}};
}

}  // namespace octile
