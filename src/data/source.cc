#include "data/source.h"

#include <algorithm>
#include <mutex>
#include <utility>

#include "base/fail.h"
#include "base/hash.h"
#include "base/text.h"
#include "data/collections.h"
#include "data/rebatch.h"

namespace octile {
namespace {

/// Which positions of a collection are used.
class Choice {
 public:
  Choice(const Options& options, std::optional<std::size_t> available, bool spread)
      : shard_(options.shard.value_or(Shard{})),
        taken_(std::min(options.samples.value_or(kDefaultSamples), available.value_or(kAllSamples))),
        range_(spread ? available.value_or(taken_) : taken_) {
    if (options.samples == 0) fail_input("--samples must be at least 1, or 'all'");
    if (shard_.index >= shard_.count)
      fail_input("there is no shard {} of {}: shards count from 0", shard_.index, shard_.count);
  }

  /// Over all shards.
  std::size_t taken() const { return taken_; }
  /// In this shard.
  std::size_t size() const { return taken_ > shard_.index ? (taken_ - shard_.index - 1) / shard_.count + 1 : 0; }
  std::size_t position(std::size_t index) const {
    const std::size_t rank = shard_.index + index * shard_.count;
    return rank * (range_ / taken_) + rank * (range_ % taken_) / taken_;
  }

 private:
  Shard shard_;
  std::size_t taken_, range_;
};

class ChosenSamples final : public Source {
 public:
  ChosenSamples(Collection collection, const Choice& choice, SharedConformer conformer, std::string fingerprint,
                Monitor& monitor)
      : collection_(std::move(collection)),
        choice_(choice),
        conformer_(std::move(conformer)),
        fingerprint_(std::move(fingerprint)),
        monitor_(monitor) {}

  /// Reads the first sample ahead of its turn, so that data that cannot suit the model fails now.
  void look_ahead() {
    ahead_ = take_piece();
    if (!ahead_) return;
    std::vector<Sample> samples = ahead_->read();
    group_ = samples_in_group(conformer_->inputs(), samples);
    ahead_->read = [kept = std::move(samples)] { return kept; };
  }

  std::optional<Item> next() override {
    const std::lock_guard lock(mutex_);
    if (pieces_ == 0 && conformer_->inputs().fixed_batch() > 1) look_ahead();
    std::vector<Piece> pieces;
    while (pieces.size() < group_) {
      std::optional<Piece> piece = ahead_ ? std::exchange(ahead_, std::nullopt) : take_piece();
      if (!piece) break;
      pieces.push_back(std::move(*piece));
    }
    if (pieces.empty()) return std::nullopt;
    return item_of(std::move(pieces));
  }

  std::optional<std::size_t> chosen() const override {
    return collection_.size ? std::optional(choice_.size()) : std::nullopt;
  }
  std::optional<std::size_t> available() const override { return collection_.size; }
  std::string fingerprint() const override { return fingerprint_; }

 private:
  std::optional<Piece> take_piece() {
    monitor_.check();
    if (ended_ || pieces_ == choice_.size()) return std::nullopt;
    ended_ = true;  // a reader that throws or ends is not called again
    std::optional<Piece> piece = collection_.piece(choice_.position(pieces_++));
    ended_ = !piece;
    if (piece && !collection_.size && pieces_ == choice_.size()) {
      monitor_.note(text("Reading stopped after the first {}; raise --samples to use any more.",
                         counted(choice_.taken(), "sample")));
    }
    return piece;
  }

  Item item_of(std::vector<Piece> pieces) {
    Item item{.index = items_++, .samples = pieces.size(), .label = pieces.front().label};
    if (pieces.size() > 1) item.label += text(" and the next {}", pieces.size() - 1);
    item.load = [pieces = std::move(pieces), conformer = conformer_, label = item.label] {
      std::vector<Sample> samples;
      for (const Piece& piece : pieces) std::ranges::move(piece.read(), std::back_inserter(samples));
      return conformer->feeds(std::move(samples), label);
    };
    return item;
  }

  Collection collection_;
  Choice choice_;
  SharedConformer conformer_;
  std::string fingerprint_;
  Monitor& monitor_;
  std::mutex mutex_;
  std::optional<Piece> ahead_;
  std::size_t group_ = 1, pieces_ = 0, items_ = 0;
  bool ended_ = false;
};

std::uint64_t hash_file_facts(const std::filesystem::path& file, std::uint64_t seed) {
  std::error_code ignored;
  return hash_text(text("{} {} {}", utf8(file.filename()), std::filesystem::file_size(file, ignored),
                        std::filesystem::last_write_time(file, ignored).time_since_epoch().count()),
                   seed);
}

std::string fingerprint_of(const Listing& listing, const Choice& choice, Monitor& monitor) {
  const bool stack = listing.kind == Listing::Kind::stack;
  std::uint64_t hash = stack ? hash_file_facts(listing.files.front(), 0) : 0;
  for (std::size_t i = 0; i < choice.size(); ++i) {
    monitor.check();
    const std::size_t position = choice.position(i);
    hash = stack ? hash_text(std::to_string(position), hash) : hash_file_facts(listing.files[position], hash);
  }
  return text("{:016x}", hash);
}

std::unique_ptr<Source> open_reader(const Data& data, const Graph& model, const Options& options, Monitor& monitor) {
  const auto conformer = std::make_shared<const Conformer>(model, options, false);
  const Choice choice(options, data.count, false);
  if (data.count && *data.count > choice.taken()) {
    monitor.note(
        text("The first {} of {} samples were used; raise --samples to use more.", choice.taken(), *data.count));
  }
  return std::make_unique<ChosenSamples>(reader_collection(data, conformer), choice, conformer, "", monitor);
}

std::unique_ptr<Source> open_path(const Data& data, const Graph& model, const Options& options, Monitor& monitor) {
  const auto listing = std::make_shared<const Listing>(list_samples(data.path, monitor));
  const auto conformer = std::make_shared<const Conformer>(model, options, listing->kind == Listing::Kind::images);
  Collection collection = listing->kind == Listing::Kind::stack ? stack_collection(data.path, conformer, monitor)
                                                                : file_collection(listing, conformer, monitor);
  const Choice choice(options, collection.size, true);
  auto source = std::make_unique<ChosenSamples>(std::move(collection), choice, conformer,
                                                fingerprint_of(*listing, choice, monitor), monitor);
  source->look_ahead();
  return source;
}

}  // namespace

std::unique_ptr<Source> open_source(const Data& data, const Graph& model, const Options& options, Monitor& monitor) {
  if (data.empty()) fail_input("there is no data. Give sample inputs with --data");
  return data.reader ? open_reader(data, model, options, monitor) : open_path(data, model, options, monitor);
}

std::uint64_t hash_sample(const Sample& sample) {
  std::uint64_t hash = 0;
  for (const auto& [name, tensor] : sample) {
    hash = hash_text(text("{} {} {}", name, name_of(tensor.type()), shape_text(tensor.shape())), hash);
    hash = hash_bytes(tensor.bytes(), hash);
  }
  return hash;
}

}  // namespace octile
