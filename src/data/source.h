#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/monitor.h"
#include "graph/graph.h"
#include "octile/inputs.h"
#include "octile/options.h"

namespace octile {

inline constexpr std::size_t kDefaultSamples = 512;

/// One of the user's samples that could be read.
struct Origin {
  std::size_t position = 0;    ///< in the whole data, from 0
  std::filesystem::path file;  ///< empty for a stack's row or a reader's sample
  std::size_t rows = 1;        ///< along the batch axis
  ImageSize image;             ///< of an image file, upright
};

/// The feeds' rows follow the origins in order. Rows that only fill a fixed batch come last.
struct Loaded {
  std::vector<Sample> feeds;
  std::vector<Origin> origins;
};

/// A piece of the data, not yet read.
struct Item {
  std::size_t index = 0;    ///< its place in the source, from 0; the same on every run over the same data
  std::size_t samples = 1;  ///< how many of the user's samples it stands for
  std::string label;        ///< for messages: a file name, or "sample 3"
  /// Reads, decodes, checks and rebatches, on any thread. Each feed has all of the model's inputs, by name, aligned
  /// and in the model's types. Gives none for a file that is unreadable.
  std::function<std::vector<Sample>()> load;
  std::function<Loaded()> load_with_origins;
};

/// One pass over the chosen samples. Once each was loaded or dropped, the last call of `next` or `load` warns of bad
/// data and of skipped files, or throws if most files were unreadable.
class Source {
 public:
  Source() = default;
  Source(const Source&) = delete;
  Source& operator=(const Source&) = delete;
  virtual ~Source() = default;

  /// Nothing at the end. Safe to call from many threads.
  virtual std::optional<Item> next() = 0;
  /// The samples that `next` will give in all, if known.
  virtual std::optional<std::size_t> chosen() const = 0;
  /// The samples that there were to choose from, if known.
  virtual std::optional<std::size_t> available() const = 0;
  /// Changes when the chosen files, their sizes or their times do. Empty for a reader, which cannot be identified.
  virtual std::string fingerprint() const = 0;
  /// The most that decoding takes at once, over all threads and beside the feeds. With `options.max_memory` it reads
  /// the header of every chosen image, and throws a limit error if one cannot fit; otherwise it goes by the first.
  virtual std::uint64_t loading_bytes() const { return 0; }
};

/// Chooses by `options.samples` and `options.shard`. Throws at once if the data or the options cannot suit the
/// model's inputs. `monitor` must outlive the source and its items. `original` is the model before it was prepared,
/// which shows better what scale its images should have.
std::unique_ptr<Source> open_source(const Data& data, const Graph& model, const Options& options, Monitor& monitor,
                                    const Graph* original = nullptr);

/// The preprocessing and constant inputs that `options` ask for, in canonical words. Empty if there are none.
std::string describe_preprocessing(const Options& options);

/// A hash of a feed's contents.
std::uint64_t hash_sample(const Sample& sample);

/// A seeded random feed that the model is likely to accept, for checks without data. Honours `options.input`.
Sample synthetic_sample(const Graph& model, const Options& options, std::uint64_t seed);

}  // namespace octile
