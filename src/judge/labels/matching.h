#pragma once

// Finds the label that belongs to a sample, by its file's name or by its place.

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "judge/labels/labels.h"

namespace octile::judging {

/// Names as labels spell them: with or without folders, with either slash, and with any ending or none.
class FileNames {
 public:
  /// `labels` is for messages.
  explicit FileNames(std::filesystem::path labels) : labels_(std::move(labels)) {}

  /// Names are numbered from 0 as they are added.
  void add(std::string_view name);
  /// Those that share the longest ending with the sample's path. Several only if they are spelt alike. Throws if the
  /// sample has no file, or if a name could mean either of two samples.
  std::vector<std::size_t> find(const Subject& subject);

 private:
  struct Entry {
    std::vector<std::string> parts;  // the file's name first, then its folders
    std::filesystem::path taken_by;
  };

  std::filesystem::path labels_;
  std::vector<Entry> entries_;
  std::multimap<std::string, std::size_t> by_stem_;
};

/// Labels that follow the order of the data.
class LabelOrder {
 public:
  LabelOrder(const MetricSetup& setup, std::size_t labels)
      : path_(setup.options.labels),
        labels_(labels),
        available_(setup.samples_available),
        reads_all_(setup.reads_all) {}

  /// Throws as soon as the counts are seen to differ.
  std::size_t find(const Subject& subject);
  void check_all_used() const;

 private:
  [[noreturn]] void fail_count(const std::string& samples) const;

  std::filesystem::path path_;
  std::size_t labels_;
  std::optional<std::size_t> available_;
  bool reads_all_;
  bool batches_ = false;
  std::size_t used_ = 0, last_position_ = 0;
};

/// Sorted, without hidden files.
std::vector<std::filesystem::path> files_under(const std::filesystem::path& folder, const Monitor& monitor);
/// In lower case, with its dot.
std::string ending_of(const std::filesystem::path& file);

}  // namespace octile::judging
