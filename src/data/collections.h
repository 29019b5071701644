#pragma once

// The kinds of data, each as a numbered run of samples.

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/monitor.h"
#include "data/conform.h"
#include "data/listing.h"

namespace octile {

/// What reading one of the user's samples gave.
struct PieceContent {
  std::vector<Sample> samples;    ///< conformed; none if a file was unreadable
  ImageSize image;                ///< upright, of an image file
  std::string unreadable, cause;  ///< that file's label, and why
};

/// One of the user's samples.
struct Piece {
  std::string label;
  std::function<PieceContent()> read;  ///< on any thread
  std::filesystem::path file;
  std::size_t position = 0;
};

struct Collection {
  std::optional<std::size_t> size;
  /// Called by one thread at a time, with rising positions. Nothing past the end.
  std::function<std::optional<Piece>(std::size_t position)> piece;
  /// Called after the last piece was taken.
  std::function<void()> finish = [] {};
  /// The most that `threads` take at once to decode those pieces. Null where nothing is decoded.
  std::function<std::uint64_t(std::span<const std::size_t> positions, int threads)> loading_bytes;
};

using SharedConformer = std::shared_ptr<const Conformer>;

Collection reader_collection(const Data& data, const SharedConformer& conformer, Monitor& monitor);
Collection stack_collection(const std::filesystem::path& file, const SharedConformer& conformer, Monitor& monitor);
Collection file_collection(const std::shared_ptr<const Listing>& listing, const SharedConformer& conformer,
                           Monitor& monitor);

}  // namespace octile
