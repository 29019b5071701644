#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace octile {

struct InputFile {
  std::string input;  ///< the model input that it is for; empty unless that was stated
  std::filesystem::path path;
};

struct ListedFile : InputFile {
  bool exists = true;
};

struct SampleList {
  /// The files on each line, of which at least one exists. Never empty.
  std::vector<std::vector<ListedFile>> lines;
  std::vector<std::string> missing;  ///< names of samples that do not exist
  std::vector<std::string> others;   ///< lines that name no sample, such as a header
};

/// A further sentence for a message about names that were not found. Empty if they are plain ASCII.
std::string_view accent_advice(std::span<const std::string> missing);

/// Where the file of that UTF-8 name is, if anywhere.
using FileFinder = std::function<std::optional<std::filesystem::path>(const std::string& name)>;

/// Reads a text or JSON file that lists samples. A name may hold spaces and commas and may have other columns beside
/// it, so `find` decides where it ends. Throws, naming `label`, if no line names a file.
SampleList parse_sample_list(std::string_view bytes, const std::string& label, const FileFinder& find);

}  // namespace octile
