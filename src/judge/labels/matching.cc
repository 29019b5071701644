#include "judge/labels/matching.h"

#include <algorithm>

#include "base/fail.h"
#include "base/text.h"
#include "data/limits.h"

namespace octile::judging {
namespace {

std::vector<std::string> parts_from_last(std::string_view spelt) {
  // Pasted text has no-break spaces where the file's name has plain ones.
  std::string plain(spelt);
  for (std::size_t at = 0; (at = plain.find("\xc2\xa0", at)) != std::string::npos;) plain.replace(at, 2, " ");
  const std::string_view name = plain;
  std::vector<std::string> parts;
  for (std::size_t start = 0; start <= name.size();) {
    const std::size_t end = std::min(name.find_first_of("/\\", start), name.size());
    const std::string_view part = name.substr(start, end - start);
    if (!part.empty() && part != ".") parts.emplace(parts.begin(), part);
    start = end + 1;
  }
  if (parts.empty()) parts.emplace_back();
  return parts;
}

std::string folded_stem(std::string_view name) { return lower_case(name.substr(0, name.rfind('.'))); }

}  // namespace

void FileNames::add(std::string_view name) {
  const std::string& file = entries_.emplace_back(Entry{parts_from_last(name)}).parts.front();
  by_stem_.emplace(folded_stem(file), entries_.size() - 1);
  // A name without its ending may hold a dot of its own.
  if (file.find('.') != std::string::npos) by_stem_.emplace(lower_case(file), entries_.size() - 1);
}

std::vector<std::size_t> FileNames::find(const Subject& subject) {
  const std::filesystem::path& file = subject.origin.file;
  if (file.empty() || subject.origin.rows != 1) {
    fail_input(
        "the labels '{}' go by the names of files, but the samples are not one to a file. Give a file for each "
        "sample, or labels that are listed in the order of the data",
        utf8(labels_));
  }
  const std::vector<std::string> parts = parts_from_last(utf8(std::filesystem::absolute(file).lexically_normal()));
  std::vector<std::size_t> best;
  std::pair<std::ptrdiff_t, bool> best_likeness;
  for (auto [at, end] = by_stem_.equal_range(folded_stem(parts.front())); at != end; ++at) {
    const std::vector<std::string>& other = entries_[at->second].parts;
    const auto shared = std::mismatch(parts.begin() + 1, parts.end(), other.begin() + 1, other.end()).first;
    const std::pair likeness(shared - parts.begin(), parts.front() == other.front());
    if (likeness > best_likeness) best.clear();
    if (likeness >= best_likeness) best.push_back(at->second);
    best_likeness = std::max(best_likeness, likeness);
  }
  for (const std::size_t index : best) {
    Entry& entry = entries_[index];
    if (entry.parts != entries_[best.front()].parts) {
      fail_input(
          "the labels '{}' hold several names that could mean '{}'. Spell the names with their folders as the data "
          "has them",
          utf8(labels_), utf8(file));
    }
    if (!entry.taken_by.empty() && entry.taken_by != file) {
      fail_input("the name '{}' in the labels '{}' could mean '{}' or '{}'. Spell the names with their folders",
                 entry.parts.front(), utf8(labels_), utf8(entry.taken_by), utf8(file));
    }
    entry.taken_by = file;
  }
  return best;
}

void LabelOrder::fail_count(const std::string& samples) const {
  fail_input("'{}' holds {}, but the data has {} samples. Labels without names need one for each sample, in order{}",
             utf8(path_), counted(labels_, "label"), samples, reads_all_ ? "" : ". With text, leave --samples out");
}

std::size_t LabelOrder::find(const Subject& subject) {
  const Origin& origin = subject.origin;
  batches_ |= origin.rows != 1;
  if (batches_ && origin.position > last_position_ + 1) {
    fail_input("the labels '{}' cannot be matched in order to batches of which some are skipped. Leave --samples out",
               utf8(path_));
  }
  if (!batches_ && available_ && *available_ != labels_) fail_count(std::to_string(*available_));
  last_position_ = origin.position;
  const std::size_t index = batches_ ? subject.row_in_data : origin.position;
  if (index >= labels_) fail_count("more");
  used_ = index + 1;
  return index;
}

void LabelOrder::check_all_used() const {
  if (reads_all_ && (batches_ || !available_) && used_ != labels_) fail_count(std::to_string(used_));
}

std::vector<std::filesystem::path> files_under(const std::filesystem::path& folder, const Monitor& monitor) {
  namespace fs = std::filesystem;
  std::vector<fs::path> files;
  std::size_t entries = 0;
  for (fs::recursive_directory_iterator next(folder, fs::directory_options::follow_directory_symlink);
       next != fs::end(next); ++next) {
    monitor.check();
    if (++entries > kMostFolderEntries || next.depth() > kMostFolderDepth) {
      fail_input("--labels '{}' holds over {} files, or lies over {} folders deep. Give the folder of the labels alone",
                 utf8(folder), kMostFolderEntries, kMostFolderDepth);
    }
    const std::string name = utf8(next->path().filename());
    if (name.starts_with('.') || name == "__MACOSX") {
      next.disable_recursion_pending();
    } else if (next->is_regular_file()) {
      files.push_back(next->path());
    }
  }
  std::ranges::sort(files);
  return files;
}

std::string ending_of(const std::filesystem::path& file) { return lower_case(utf8(file.extension())); }

}  // namespace octile::judging
