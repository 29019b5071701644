#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "octile/inputs.h"
#include "octile/run_files.h"

namespace octile {

/// A mapped file, or a model given as bytes.
struct Storage {
  std::string_view bytes;
  std::shared_ptr<const void> owner;
  std::filesystem::path file;  ///< canonical; empty if the bytes are not mapped
};

/// A model's own file, and the files of its external data. Each goes into the run's record as it is opened.
class ModelFiles {
 public:
  ModelFiles(const ModelSource& source, RunFiles& record);

  /// What messages call the model.
  const std::string& label() const { return label_; }
  const Storage& model() const { return model_; }
  /// Throws if the location leads out of the model's folder.
  const Storage& external(std::string_view location);
  /// Of the files opened so far.
  std::uint64_t stored_bytes() const;
  void release_pages() const;

 private:
  std::filesystem::path resolve(std::string_view location) const;
  Storage map(const std::filesystem::path& path, const std::string& role);

  RunFiles& record_;
  std::string label_;
  std::filesystem::path folder_;
  Storage model_;
  std::map<std::filesystem::path, Storage> by_file_;
  std::map<std::string, const Storage*, std::less<>> by_location_;
};

}  // namespace octile
