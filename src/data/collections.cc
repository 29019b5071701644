#include "data/collections.h"

#include <algorithm>
#include <mutex>

#include "base/fail.h"
#include "base/files.h"
#include "base/text.h"
#include "data/arrays/array_file.h"
#include "data/limits.h"

namespace octile {
namespace {

namespace fs = std::filesystem;

std::string quoted(const fs::path& file) { return text("'{}'", utf8(file)); }

/// Runs `read`. If it finds its file unreadable, `report` gets the cause.
template <typename Read, typename Report>
void try_reading(Read read, Report report) {
  try {
    read();
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::input) throw;
    report(error.what());
  }
}

class Stack {
 public:
  Stack(const fs::path& path, const Conformer& conformer, Monitor& monitor) : label_(quoted(path)), monitor_(monitor) {
    read_or_fail([&] { file_ = std::make_unique<ArrayFile>(path); });
    std::vector<ArrayOutline> outlines;
    for (const StoredArray& array : file_->arrays()) outlines.push_back({array.name(), array.shape()});
    layout_ = conformer.stack_layout(outlines, label_);
    for (std::size_t i = 0; i < outlines.size(); ++i) {
      if (layout_.arrays[i] != Stacking::shared) continue;
      read_or_fail([&] { shared_[outlines[i].key] = file_->arrays()[i].read(); });
    }
  }

  std::size_t size() const { return static_cast<std::size_t>(layout_.samples); }
  bool sequential() const { return std::ranges::any_of(file_->arrays(), &StoredArray::sequential); }
  std::string label(std::size_t row) const { return size() == 1 ? label_ : text("sample {} of {}", row, label_); }

  Sample read(std::size_t row) {
    const std::lock_guard lock(mutex_);
    // Deflated rows on the way must be unpacked anyway; doing it row by row lets a stop through.
    for (; sequential() && next_row_ < row; ++next_row_) read_row(next_row_);
    next_row_ = row + 1;
    return read_row(row);
  }

 private:
  Sample read_row(std::size_t row) {
    monitor_.check();
    Sample sample = shared_;
    for (std::size_t i = 0; i < layout_.arrays.size(); ++i) {
      if (layout_.arrays[i] == Stacking::shared) continue;
      StoredArray& array = file_->arrays()[i];
      read_or_fail(
          [&] { sample[array.name()] = unstacked(array.read_row(static_cast<std::int64_t>(row)), layout_.arrays[i]); });
    }
    return sample;
  }

  void read_or_fail(const std::function<void()>& read) const {
    try_reading(read, [&](const char* cause) { fail_input("cannot read {}: {}", label_, cause); });
  }

  std::string label_;
  Monitor& monitor_;
  std::unique_ptr<ArrayFile> file_;
  StackLayout layout_;
  Sample shared_;
  std::mutex mutex_;
  std::size_t next_row_ = 0;
};

void require_readable(const fs::path& file, bool image) {
  std::error_code failure;
  const std::uintmax_t size = fs::file_size(file, failure);
  if (failure) fail_input("{}", failure.message());
  if (image && size > kMostImageFileBytes) {
    fail_input("its {} are over the limit of {} for an image", size_text(size), size_text(kMostImageFileBytes));
  }
}

std::vector<Sample> read_file(const fs::path& file, bool image, const Conformer& conformer, Monitor& monitor) {
  monitor.check();
  std::optional<Sample> sample;
  try_reading(
      [&] {
        require_readable(file, image);
        sample = image ? conformer.from_image_file(MappedFile(file).bytes()) : ArrayFile(file).read();
      },
      [&](const char* cause) { monitor.warn(text("skipped {}: {}", quoted(file), cause)); });
  if (!sample) return {};
  return image ? std::vector{*sample} : conformer.from_arrays(*sample, quoted(file));
}

Piece piece_of(Sample sample, const std::string& label, const SharedConformer& conformer) {
  return {label, [sample = std::move(sample), label, conformer] { return conformer->from_arrays(sample, label); }};
}

}  // namespace

Collection reader_collection(const Data& data, const SharedConformer& conformer) {
  auto piece = [reader = data.reader, conformer, next = std::size_t{0}](std::size_t position) mutable {
    std::optional<Sample> sample;
    for (; next <= position; ++next) {
      sample = reader();
      if (!sample) break;
    }
    if (!sample) return std::optional<Piece>();
    return std::optional(piece_of(std::move(*sample), text("sample {}", position), conformer));
  };
  return {data.count, std::move(piece)};
}

Collection stack_collection(const fs::path& file, const SharedConformer& conformer, Monitor& monitor) {
  const auto stack = std::make_shared<Stack>(file, *conformer, monitor);
  const auto piece = [stack, conformer](std::size_t row) -> std::optional<Piece> {
    if (stack->sequential()) return piece_of(stack->read(row), stack->label(row), conformer);
    return Piece{stack->label(row), [=] { return conformer->from_arrays(stack->read(row), stack->label(row)); }};
  };
  return {stack->size(), piece};
}

Collection file_collection(const std::shared_ptr<const Listing>& listing, const SharedConformer& conformer,
                           Monitor& monitor) {
  const auto piece = [listing, conformer, &monitor](std::size_t position) -> std::optional<Piece> {
    const fs::path& file = listing->files[position];
    const bool image = listing->kind == Listing::Kind::images;
    return Piece{quoted(file),
                 [file, image, conformer, &monitor] { return read_file(file, image, *conformer, monitor); }};
  };
  return {listing->files.size(), piece};
}

}  // namespace octile
