#include "data/listing.h"

#include <algorithm>
#include <set>

#include "base/fail.h"
#include "base/home.h"
#include "base/platform/file_system.h"
#include "base/text.h"
#include "base/text_file.h"
#include "data/arrays/onnx_tensor.h"
#include "data/content.h"
#include "data/images/image.h"
#include "data/limits.h"

namespace octile {
namespace {

namespace fs = std::filesystem;

class FolderWalk {
 public:
  FolderWalk(const fs::path& root, Monitor& monitor) : monitor_(monitor) { enter(root, 0); }

  std::vector<fs::path> images, arrays, onnx_tensors, raw_tensors, unsupported, others;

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
    if (!entered_.insert(platform::real_path(folder, ignored)).second) return;  // links may form a loop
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
    if (content == Content::onnx_tensor && !utf8(file.filename()).starts_with("output_")) onnx_tensors.push_back(file);
    if (content == Content::raw_tensor) raw_tensors.push_back(file);
    if (content == Content::unsupported_image) unsupported.push_back(file);
    if (content == Content::other) others.push_back(file);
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

/// In a test_data_set folder, the files input_N.pb make one sample. Elsewhere each file is one.
Listing list_onnx_tensors(const std::vector<fs::path>& files, std::size_t inputs) {
  Listing listing;
  const bool numbered = std::ranges::any_of(files, [](const fs::path& file) { return onnx_input_number(file) == 0U; });
  for (const fs::path& file : files) {
    if (numbered && !onnx_input_number(file)) continue;
    const bool is_set =
        inputs > 1 || utf8(platform::full_path(file).parent_path().filename()).starts_with("test_data_set");
    if (!numbered || !is_set || listing.files.empty() || listing.files.back().parent_path() != file.parent_path()) {
      listing.files.push_back(file);
      listing.groups.emplace_back();
    }
    listing.groups.back().push_back({.path = file});
  }
  return listing;
}

Listing list_folder(const fs::path& folder, std::size_t inputs, Monitor& monitor) {
  FolderWalk walk(folder, monitor);
  warn_of_skipped(walk.unsupported, "image", text("only {} images are read", kImageFormats), monitor);
  if (walk.images.size() > walk.arrays.size()) {
    warn_of_skipped(walk.arrays, "array file", "the folder holds more images than arrays", monitor);
    return {Listing::Kind::images, std::move(walk.images)};
  }
  warn_of_skipped(walk.images, "image", "the folder's samples are arrays", monitor);
  // Files that end in .pb or .bin are often something else, so they count only where there are no other samples.
  if (!walk.arrays.empty()) return {Listing::Kind::arrays, std::move(walk.arrays)};
  if (!walk.onnx_tensors.empty()) return list_onnx_tensors(walk.onnx_tensors, inputs);
  if (!walk.raw_tensors.empty()) return {Listing::Kind::arrays, std::move(walk.raw_tensors)};
  fail_input(
      "'{}' holds no samples. Put {} images there, or .npz, .npy, input_0.pb, .bin or .raw files. Text and sound suit "
      "only a model that takes tokens or sound",
      utf8(folder), kImageFormats);
}

SampleList read_sample_list(const fs::path& list, Monitor& monitor) {
  const auto find = [&](const std::string& name) -> std::optional<fs::path> {
    monitor.check();
    try {
      const fs::path given = expand_home(path_from_utf8(name));
      std::error_code ignored;
      for (const fs::path& path : {list.parent_path() / given, given}) {
        if (fs::is_regular_file(path, ignored)) return path;
      }
    } catch (const std::system_error&) {
      return std::nullopt;  // Windows has no name for bytes that are not UTF-8
    }
    return std::nullopt;
  };
  try {
    refuse_lfs_pointer(list);
  } catch (const Error& error) {
    fail_input("cannot read '{}': {}", utf8(list), error.what());
  }
  const std::string label = text("'{}'", utf8(list));
  return parse_sample_list(read_bytes(list, label), label, find);
}

/// Whether the line gives a file for each input of one sample.
bool is_one_sample(const std::vector<ListedFile>& line, std::size_t inputs) {
  const auto is_one_array = [](const ListedFile& file) {
    const std::string ending = lower_case(utf8(file.path.extension()));
    return ending != ".npz" && content_by_ending(ending) != Content::image;
  };
  return !line.front().input.empty() ||
         (inputs > 1 && line.size() == inputs && std::ranges::all_of(line, is_one_array));
}

Listing::Kind kind_of_listed(const std::vector<fs::path>& files, const fs::path& list, const Monitor& monitor) {
  for (const fs::path& file : files) {
    monitor.check();
    const Content content = content_of(file);
    if (content == Content::other || content == Content::unsupported_image) continue;
    return content == Content::image ? Listing::Kind::images : Listing::Kind::arrays;
  }
  fail_input("'{}' lists no {} image, and no .npz, .npy, .pb, .bin or .raw file", utf8(list), kImageFormats);
}

Listing list_from_text(const fs::path& list, std::size_t inputs, Monitor& monitor) {
  SampleList names = read_sample_list(list, monitor);
  Listing listing;
  for (const std::vector<ListedFile>& line : names.lines) {
    if (is_one_sample(line, inputs)) {
      listing.groups.resize(listing.files.size());
      listing.groups.emplace_back(line.begin(), line.end());
      listing.files.push_back(line.front().path);
      continue;
    }
    // A list of one line is all samples. In a table, the files after a line's first are labels, such as masks.
    const std::size_t before = listing.files.size();
    for (const ListedFile& file : line) {
      if (file.exists) {
        (names.lines.size() == 1 || listing.files.size() == before ? listing.files : listing.unused)
            .push_back(file.path);
      } else if (names.lines.size() == 1) {
        names.missing.push_back(utf8(file.path));
      }
    }
  }
  const std::string_view advice = accent_advice(names.missing);
  if (names.missing.size() > listing.files.size()) {
    fail_input("only {} of the {} samples that '{}' lists exist; {} do not. Mend the list, or fetch the files{}",
               listing.files.size(), listing.files.size() + names.missing.size(), utf8(list), listed(names.missing),
               advice);
  }
  names.missing.insert(names.missing.end(), names.others.begin(), names.others.end());
  if (!names.missing.empty()) {
    monitor.warn(text("skipped {} of '{}' naming no file: {}{}", counted(names.missing.size(), "line"), utf8(list),
                      listed(names.missing), advice));
  }
  warn_of_skipped(listing.unused, "file", "only the first file on each line of a list is a sample", monitor);
  listing.kind = kind_of_listed(listing.files, list, monitor);
  return listing;
}

}  // namespace

Listing list_samples(const fs::path& path, Monitor& monitor, std::size_t inputs) {
  std::error_code failure;
  const fs::file_status status = fs::status(path, failure);
  if (fs::is_directory(status)) return list_folder(path, inputs, monitor);
  if (!fs::is_regular_file(status)) {
    fail_input("cannot read the data '{}': {}. Give a folder, a .npy or .npz file, or a text file that lists samples",
               utf8(path), failure ? failure.message() : "it is not a file or a folder");
  }
  const Content content = content_of(path);
  if (content == Content::other) return list_from_text(path, inputs, monitor);
  if (content == Content::onnx_tensor) return {Listing::Kind::arrays, {path}};
  const bool image = content == Content::image || content == Content::unsupported_image;
  return {image ? Listing::Kind::images : Listing::Kind::stack, {path}};
}

std::vector<fs::path> files_ending_in(const fs::path& data, std::span<const std::string_view> endings,
                                      Monitor& monitor) {
  const auto is_other = [&](const fs::path& file) {
    return std::ranges::count(endings, lower_case(utf8(file.extension()))) == 0;
  };
  std::error_code failure;
  if (!fs::is_directory(data, failure)) return is_other(data) ? std::vector<fs::path>() : std::vector{data};
  FolderWalk walk(data, monitor);
  std::erase_if(walk.others, is_other);
  const std::size_t samples =
      walk.images.size() + walk.arrays.size() + walk.onnx_tensors.size() + walk.raw_tensors.size();
  return walk.others.size() > samples ? std::move(walk.others) : std::vector<fs::path>();
}

std::vector<fs::path> files_listed_in(const fs::path& list, Monitor& monitor) {
  const SampleList names = read_sample_list(list, monitor);
  std::vector<fs::path> files;
  for (const std::vector<ListedFile>& line : names.lines) files.push_back(line.front().path);
  if (!names.others.empty())
    monitor.warn(text("skipped {} of '{}' naming no file: {}", counted(names.others.size(), "line"), utf8(list),
                      listed(names.others)));
  return files;
}

std::vector<fs::path> files_of(const fs::path& data, Monitor& monitor) {
  Listing listing = list_samples(data, monitor);
  std::vector<fs::path> files = std::move(listing.files);
  files.insert(files.end(), listing.unused.begin(), listing.unused.end());
  for (const std::vector<InputFile>& group : listing.groups) {
    for (std::size_t i = 1; i < group.size(); ++i) files.push_back(group[i].path);
  }
  if (files.front() != data && !fs::is_directory(data)) files.push_back(data);
  return files;
}

}  // namespace octile
