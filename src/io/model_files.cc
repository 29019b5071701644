#include "io/model_files.h"

#include <algorithm>

#include "base/fail.h"
#include "base/file_watch.h"
#include "base/files.h"
#include "base/platform/file_system.h"
#include "base/platform/system.h"
#include "base/text.h"

namespace octile {
namespace {

namespace fs = std::filesystem;

fs::path real_path(const fs::path& path) {
  std::error_code failure;
  fs::path real = platform::real_path(path, failure);
  if (failure) fail_input("cannot open '{}': {}", utf8(path), failure.message());
  return real;
}

bool is_inside(const fs::path& file, const fs::path& folder) {
  return std::ranges::mismatch(folder, file).in1 == folder.end();
}

void release(const Storage& storage) {
  if (!storage.file.empty()) platform::release_pages(std::as_bytes(std::span(storage.bytes)));
}

}  // namespace

ModelFiles::ModelFiles(const ModelSource& source, RunFiles& record) : record_(record) {
  if (source.bytes) {
    label_ = "model";
    model_ = {*source.bytes, source.bytes, {}};
    return;
  }
  label_ = utf8(source.path.filename());
  model_ = map(source.path, RunFiles::kModel);
  folder_ = real_path(platform::full_path(source.path).parent_path());
}

Storage ModelFiles::map(const fs::path& path, const std::string& role) {
  const auto file = std::make_shared<const MappedFile>(path);
  record_.add_input(role, path);
  record_.watch(file->watch());
  return {file->text(), file, file->watch()->path()};
}

fs::path ModelFiles::resolve(std::string_view location) const {
  if (folder_.empty()) {
    fail_input("the model keeps weights in the file '{}', so give the model as a path, not as bytes", location);
  }
  const auto refuse = [&] {
    fail_input("'{}' keeps weights in '{}', which is outside its folder. Save the model with its data file beside it",
               label_, location);
  };
  const fs::path relative = path_from_utf8(location).lexically_normal();
  if (relative.empty() || relative.has_root_path() || *relative.begin() == ".." ||
      location.find('\0') != std::string_view::npos) {
    refuse();
  }
  std::error_code failure;
  fs::path file = platform::real_path(folder_ / relative, failure);
  if (failure) {
    fail_input("'{}' keeps weights in '{}', which cannot be opened: {}. Put that file beside the model", label_,
               location, failure.message());
  }
  // In a download cache, the model and its data are both links into one folder.
  if (!is_inside(file, folder_) && file.parent_path() != model_.file.parent_path()) refuse();
  return file;
}

const Storage& ModelFiles::external(std::string_view location) {
  if (const auto known = by_location_.find(location); known != by_location_.end()) return *known->second;
  const fs::path file = resolve(location);
  if (!by_file_.contains(file)) by_file_.emplace(file, map(file, RunFiles::kModelData));
  return *by_location_.emplace(location, &by_file_.at(file)).first->second;
}

std::uint64_t ModelFiles::stored_bytes() const {
  std::uint64_t total = model_.bytes.size();
  for (const auto& entry : by_file_) total += entry.second.bytes.size();
  return total;
}

void ModelFiles::release_pages() const {
  release(model_);
  for (const auto& entry : by_file_) release(entry.second);
}

}  // namespace octile
