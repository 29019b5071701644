#include "data/collections.h"

#include <algorithm>
#include <mutex>

#include "base/fail.h"
#include "base/text.h"
#include "data/array_samples.h"
#include "data/arrays/onnx_tensor.h"
#include "data/images/feed.h"

namespace octile {
namespace {

namespace fs = std::filesystem;

std::string quoted(const fs::path& file) { return text("'{}'", utf8(file)); }

/// A stack is all of the data, so it cannot be skipped.
template <typename Read>
auto or_fail(Read read) {
  try {
    return read();
  } catch (const UnreadableFile& error) {
    fail_input("cannot read {}: {}", quoted(error.file), error.what());
  }
}

class Stack {
 public:
  Stack(const fs::path& path, const Conformer& conformer, Monitor& monitor)
      : path_(path),
        monitor_(monitor),
        found_(or_fail([&] { return InputArrays({.path = path}, RawFile::stack, conformer, monitor); })),
        layout_(conformer.stack_layout(found_.outlines, quoted(path))) {
    std::uint64_t bytes = 0;
    for (std::size_t i = 0; i < found_.arrays.size(); ++i) {
      bytes += is_shared(i) ? found_.arrays[i]->bytes_to_read() : found_.arrays[i]->bytes_to_read_row();
    }
    require_room_for_array(bytes, path, conformer);
    for (std::size_t i = 0; i < found_.arrays.size(); ++i) {
      if (is_shared(i)) read_or_fail([&] { shared_[found_.outlines[i].key] = found_.arrays[i]->read(); });
    }
  }

  std::size_t size() const { return static_cast<std::size_t>(layout_.samples); }
  bool sequential() const { return std::ranges::any_of(found_.arrays, &StoredArray::sequential); }
  std::string label(std::size_t row) const {
    return size() == 1 ? quoted(path_) : text("sample {} of {}", row, quoted(path_));
  }

  Sample read(std::size_t row) {
    const std::lock_guard lock(mutex_);
    // Deflated rows on the way must be unpacked anyway; doing it row by row lets a stop through.
    for (; sequential() && next_row_ < row; ++next_row_) read_row(next_row_);
    next_row_ = row + 1;
    return read_row(row);
  }

  /// A checksum covers a whole array, so the rows that were not chosen are read too.
  void verify() {
    const std::lock_guard lock(mutex_);
    for (StoredArray* array : found_.arrays) {
      read_or_fail([&] {
        while (array->verify_more()) monitor_.check();
      });
    }
  }

 private:
  bool is_shared(std::size_t array) const { return layout_.arrays[array] == Stacking::shared; }

  Sample read_row(std::size_t row) {
    monitor_.check();
    Sample sample = shared_;
    read_or_fail([&] {
      for (std::size_t i = 0; i < found_.arrays.size(); ++i) {
        if (is_shared(i)) continue;
        const Tensor values = found_.arrays[i]->read_row(static_cast<std::int64_t>(row));
        sample[found_.outlines[i].key] = unstacked(values, layout_.arrays[i]);
      }
    });
    return sample;
  }

  void read_or_fail(const std::function<void()>& read) const {
    or_fail([&] { reading_file(path_, read); });
  }

  fs::path path_;
  Monitor& monitor_;
  InputArrays found_;
  StackLayout layout_;
  Sample shared_;
  std::mutex mutex_;
  std::size_t next_row_ = 0;
};

/// Decodes a source's images, as many at once as its share of the memory allows.
class ImageReader {
 public:
  explicit ImageReader(SharedConformer conformer)
      : conformer_(std::move(conformer)), gate_(conformer_->room().bytes() / kRoomsInShare) {}

  PieceContent read(const fs::path& file) {
    PieceContent reading;
    reading_file(file, [&] {
      ImageFeed image(file, conformer_->preprocessing());
      const DecodingGate::Turn turn(gate_, bytes_for(image, file));
      reading.image = image.upright_size();
      reading.samples.push_back({{conformer_->preprocessing().input.name, image.decode()}});
    });
    return reading;
  }

  std::uint64_t loading_bytes(std::span<const fs::path> files, int threads, const Monitor& monitor) const {
    std::uint64_t largest = 0;
    for (const fs::path& file : files) {
      monitor.check();
      try {
        reading_file(file, [&] { largest = std::max(largest, bytes_for({file, conformer_->preprocessing()}, file)); });
      } catch (const UnreadableFile&) {
        continue;  // it is named when it is loaded
      }
    }
    return std::max(largest, std::min(largest * static_cast<std::uint64_t>(threads), gate_.shared()));
  }

 private:
  /// Decoders together take this part of what one sample may.
  static constexpr std::uint64_t kRoomsInShare = 4;

  std::uint64_t bytes_for(const ImageFeed& image, const fs::path& file) const {
    const std::uint64_t bytes = image.decoding_bytes();
    conformer_->room().require(bytes, "decoding " + quoted(file),
                               "save the image smaller, or as a plain JPEG or PNG, which is read row by row");
    return bytes;
  }

  SharedConformer conformer_;
  DecodingGate gate_;
};

PieceContent read_arrays(const Listing& listing, std::size_t position, const Conformer& conformer, Monitor& monitor) {
  std::vector<InputFile> files{{.path = listing.files[position]}};
  if (position < listing.groups.size() && !listing.groups[position].empty()) files = listing.groups[position];
  // Without names, the files of a list's line go to the inputs in turn. ONNX's have numbers of their own.
  const std::vector<const FedInput*> inputs = conformer.inputs().fed();
  for (std::size_t i = 0; files.size() > 1 && i < std::min(files.size(), inputs.size()); ++i) {
    if (files[i].input.empty() && !onnx_input_number(files[i].path)) files[i].input = inputs[i]->name;
  }
  return {conformer.from_arrays(read_array_sample(files, conformer, monitor), quoted(listing.files[position]))};
}

Piece piece_of(Sample sample, const std::string& label, const SharedConformer& conformer) {
  return {label, [sample = std::move(sample), label, conformer] {
            return PieceContent{conformer->from_arrays(sample, label)};
          }};
}

Sample without_unused(Sample sample, const std::string& label, const Conformer& conformer, Monitor& monitor) {
  std::vector<ArrayOutline> outlines;
  for (const auto& [key, tensor] : sample) outlines.push_back({key, tensor.shape(), tensor.type()});
  const auto keys = conformer.keys_for(outlines, Renaming::refused, label);
  std::vector<std::string> unused;
  for (std::size_t i = 0; i < keys.size(); ++i) {
    if (!keys[i]) sample.erase(unused.emplace_back(outlines[i].key));
  }
  note_unused_arrays(unused, monitor);
  return sample;
}

}  // namespace

Collection reader_collection(const Data& data, const SharedConformer& conformer, Monitor& monitor) {
  auto piece = [reader = data.reader, conformer, &monitor, next = std::size_t{0}](std::size_t position) mutable {
    std::optional<Sample> sample;
    for (; next <= position; ++next) {
      sample = reader();
      if (!sample) break;
    }
    if (!sample) return std::optional<Piece>();
    const std::string label = text("sample {}", position);
    return std::optional(piece_of(without_unused(std::move(*sample), label, *conformer, monitor), label, conformer));
  };
  return {data.count, std::move(piece)};
}

Collection stack_collection(const fs::path& file, const SharedConformer& conformer, Monitor& monitor) {
  const auto stack = std::make_shared<Stack>(file, *conformer, monitor);
  const auto piece = [stack, conformer](std::size_t row) -> std::optional<Piece> {
    if (stack->sequential()) return piece_of(stack->read(row), stack->label(row), conformer);
    return Piece{stack->label(row),
                 [=] { return PieceContent{conformer->from_arrays(stack->read(row), stack->label(row))}; }};
  };
  return {.size = stack->size(), .piece = piece, .finish = [stack] { stack->verify(); }};
}

Collection file_collection(const std::shared_ptr<const Listing>& listing, const SharedConformer& conformer,
                           Monitor& monitor) {
  const auto images = listing->kind == Listing::Kind::images ? std::make_shared<ImageReader>(conformer) : nullptr;
  const auto piece = [=, &monitor](std::size_t position) -> std::optional<Piece> {
    const auto read = [=, &monitor]() -> PieceContent {
      monitor.check();
      try {
        return images ? images->read(listing->files[position]) : read_arrays(*listing, position, *conformer, monitor);
      } catch (const UnreadableFile& error) {
        return {.unreadable = quoted(error.file), .cause = error.what()};
      }
    };
    return Piece{quoted(listing->files[position]), read, listing->files[position]};
  };
  Collection collection{listing->files.size(), piece};
  if (!images) return collection;
  collection.loading_bytes = [=, &monitor](std::span<const std::size_t> positions, int threads) {
    std::vector<fs::path> files;
    for (const std::size_t position : positions) files.push_back(listing->files[position]);
    return images->loading_bytes(files, threads, monitor);
  };
  return collection;
}

}  // namespace octile
