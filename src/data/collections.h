#pragma once

// The kinds of data, each as a numbered run of samples.

#include <cstddef>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/monitor.h"
#include "data/conform.h"
#include "data/listing.h"

namespace octile {

/// One of the user's samples.
struct Piece {
  std::string label;
  /// Reads and conforms it, on any thread. Gives nothing for a file that was skipped with a warning.
  std::function<std::vector<Sample>()> read;
};

struct Collection {
  std::optional<std::size_t> size;
  /// Called by one thread at a time, with rising positions. Nothing past the end.
  std::function<std::optional<Piece>(std::size_t position)> piece;
};

using SharedConformer = std::shared_ptr<const Conformer>;

Collection reader_collection(const Data& data, const SharedConformer& conformer);
Collection stack_collection(const std::filesystem::path& file, const SharedConformer& conformer, Monitor& monitor);
Collection file_collection(const std::shared_ptr<const Listing>& listing, const SharedConformer& conformer,
                           Monitor& monitor);

}  // namespace octile
