#pragma once

#include <cstddef>
#include <filesystem>
#include <vector>

#include "base/monitor.h"
#include "data/list_file.h"

namespace octile {

/// The samples that a data path stands for.
struct Listing {
  enum class Kind { images, arrays, stack };

  Kind kind = Kind::arrays;
  /// The file of each sample, or its first. Never empty; a folder's are sorted.
  std::vector<std::filesystem::path> files;
  /// The files of each sample that has one for each input. For other samples the entry is empty, or absent.
  std::vector<std::vector<InputFile>> groups;
  /// Files that a list names beside its samples.
  std::vector<std::filesystem::path> unused;
};

/// Of a folder, a list file, a stack or one sample. `inputs` is the number that a sample must feed, which tells what
/// several files on one line of a list mean.
Listing list_samples(const std::filesystem::path& path, Monitor& monitor, std::size_t inputs = 1);

/// The file itself if it has one of the endings, or such files of a folder, if they outnumber its images and arrays.
std::vector<std::filesystem::path> files_ending_in(const std::filesystem::path& data,
                                                   std::span<const std::string_view> endings, Monitor& monitor);

/// The first file on each line of a list, whatever it holds.
std::vector<std::filesystem::path> files_listed_in(const std::filesystem::path& list, Monitor& monitor);

/// Every file that a data path stands for, a list included.
std::vector<std::filesystem::path> files_of(const std::filesystem::path& data, Monitor& monitor);

}  // namespace octile
