#pragma once

// Finds the model's inputs in files of arrays. Types and shapes are checked before any values are read.

#include <filesystem>
#include <functional>
#include <memory>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

#include "base/monitor.h"
#include "data/arrays/array_file.h"
#include "data/arrays/raw.h"
#include "data/conform.h"
#include "data/list_file.h"

namespace octile {

/// A file that is damaged or of an unknown form, rather than one that does not suit the model. It can be skipped.
struct UnreadableFile : std::runtime_error {
  UnreadableFile(std::filesystem::path path, const std::string& cause) : runtime_error(cause), file(std::move(path)) {}

  std::filesystem::path file;
};

/// Runs `read`, and turns its input errors into UnreadableFile.
void reading_file(const std::filesystem::path& file, const std::function<void()>& read);

/// The arrays of one .npy, .npz or raw file that feed the model, not yet read.
struct InputArrays {
  InputArrays(const InputFile& from, RawFile raw, const Conformer& conformer, Monitor& monitor);

  std::unique_ptr<ArrayFile> file;
  std::vector<StoredArray*> arrays;
  std::vector<ArrayOutline> outlines;  ///< of each array, under its input's key
};

/// Throws unless that many bytes of the file fit in memory.
void require_room_for_array(std::uint64_t bytes, const std::filesystem::path& file, const Conformer& conformer);

/// The arrays of one sample, by input.
Sample read_array_sample(std::span<const InputFile> files, const Conformer& conformer, Monitor& monitor);

/// Tells the summary of arrays that feed no input, such as labels.
void note_unused_arrays(std::span<const std::string> names, Monitor& monitor);

}  // namespace octile
