#include "data/source.h"

#include <algorithm>
#include <atomic>
#include <mutex>
#include <utility>

#include "base/fail.h"
#include "base/hash.h"
#include "base/platform/system.h"
#include "base/text.h"
#include "data/collections.h"
#include "data/rebatch.h"
#include "data/record.h"
#include "data/watch.h"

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

/// Has the watch report once, when the source has ended and no item is still to be loaded.
class WatchedPass {
 public:
  WatchedPass(const ModelInputs& inputs, const Graph& original, Monitor& monitor)
      : watch(inputs, original), monitor_(monitor) {}

  /// An item's hold on the report. Dropping an item that was never loaded lets go too.
  class Hold {
   public:
    Hold(std::shared_ptr<WatchedPass> pass, std::size_t pieces) : pass_(std::move(pass)) {
      pass_->pieces_ += pieces;
      ++pass_->holds_;
    }
    Hold(const Hold&) = delete;
    Hold& operator=(const Hold&) = delete;
    ~Hold() {
      if (!claimed_) --pass_->holds_;
    }

    /// True the first time. A load that then fails never lets go, so that its error is the only word.
    bool claim() { return !claimed_.exchange(true); }
    void release() {
      --pass_->holds_;
      pass_->report_if_due();
    }

   private:
    std::shared_ptr<WatchedPass> pass_;
    std::atomic<bool> claimed_ = false;
  };

  void end() {
    ended_ = true;
    report_if_due();
  }

  DataWatch watch;

 private:
  void report_if_due() {
    if (ended_ && holds_ == 0 && !reported_.exchange(true)) watch.report(pieces_, monitor_);
  }

  Monitor& monitor_;
  std::atomic<std::size_t> pieces_ = 0, holds_ = 0;
  std::atomic<bool> ended_ = false, reported_ = false;
};

Loaded load_pieces(const std::vector<Piece>& pieces, const Conformer& conformer, const std::string& label,
                   DataWatch* watch) {
  const FedInput* lead = conformer.inputs().lead();
  Loaded loaded;
  std::vector<Sample> samples;
  for (const Piece& piece : pieces) {
    PieceContent reading = piece.read();
    if (reading.samples.empty()) {
      if (watch != nullptr) watch->see_unreadable(piece.position, reading.unreadable, reading.cause);
      continue;
    }
    Origin& origin = loaded.origins.emplace_back(Origin{piece.position, piece.file, 0, reading.image});
    for (Sample& sample : reading.samples) {
      if (watch != nullptr) watch->see(sample);
      origin.rows += lead != nullptr ? static_cast<std::size_t>(sample.at(lead->name).shape().front()) : 1;
      samples.push_back(std::move(sample));
    }
  }
  loaded.feeds = conformer.feeds(std::move(samples), label);
  return loaded;
}

class ChosenSamples final : public Source {
 public:
  ChosenSamples(Collection collection, const Options& options, bool spread, SharedConformer conformer,
                const Graph& original, Monitor& monitor)
      : collection_(std::move(collection)),
        choice_(options, collection_.size, spread),
        conformer_(std::move(conformer)),
        pass_(std::make_shared<WatchedPass>(conformer_->inputs(), original, monitor)),
        monitor_(monitor),
        threads_(options.threads.value_or(platform::usable_cores())),
        memory_is_limited_(options.max_memory.has_value()) {}

  const Choice& choice() const { return choice_; }
  void set_fingerprint(std::string fingerprint) { fingerprint_ = std::move(fingerprint); }

  /// Reads the first sample ahead of its turn, so that data that cannot suit the model fails now.
  void look_ahead() {
    ahead_ = take_piece();
    if (!ahead_) return;
    PieceContent reading = ahead_->read();
    group_ = samples_in_group(conformer_->inputs(), reading.samples);
    ahead_->read = [kept = std::move(reading)] { return kept; };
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
    std::optional<Item> item = pieces.empty() ? std::nullopt : std::optional(item_of(std::move(pieces)));
    if (!item || pieces_ == choice_.size()) pass_->end();
    return item;
  }

  std::uint64_t loading_bytes() const override {
    if (!collection_.loading_bytes) return 0;
    std::vector<std::size_t> positions(memory_is_limited_ ? choice_.size() : std::min<std::size_t>(choice_.size(), 1));
    for (std::size_t i = 0; i < positions.size(); ++i) positions[i] = choice_.position(i);
    return collection_.loading_bytes(positions, threads_);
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
    const std::size_t position = choice_.position(pieces_++);
    std::optional<Piece> piece = collection_.piece(position);
    if (!piece) return piece;
    ended_ = false;
    piece->position = position;
    if (pieces_ == choice_.size()) collection_.finish();
    if (!collection_.size && pieces_ == choice_.size()) {
      monitor_.note(text("Reading stopped after the first {}; raise --samples to use any more.",
                         counted(choice_.taken(), "sample")));
    }
    return piece;
  }

  Item item_of(std::vector<Piece> pieces) {
    Item item{.index = items_++, .samples = pieces.size(), .label = pieces.front().label};
    if (pieces.size() > 1) item.label += text(" and the next {}", pieces.size() - 1);
    const auto hold = std::make_shared<WatchedPass::Hold>(pass_, pieces.size());
    item.load_with_origins = [pieces = std::move(pieces), conformer = conformer_, label = item.label, pass = pass_,
                              hold] {
      if (!hold->claim()) return load_pieces(pieces, *conformer, label, nullptr);
      Loaded loaded = load_pieces(pieces, *conformer, label, &pass->watch);
      hold->release();
      return loaded;
    };
    item.load = [load = item.load_with_origins] { return load().feeds; };
    return item;
  }

  Collection collection_;
  Choice choice_;
  SharedConformer conformer_;
  std::shared_ptr<WatchedPass> pass_;
  Monitor& monitor_;
  int threads_;
  bool memory_is_limited_;
  std::string fingerprint_;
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
    for (std::size_t part = 1; position < listing.groups.size() && part < listing.groups[position].size(); ++part) {
      hash = hash_file_facts(listing.groups[position][part].path, hash);
    }
  }
  return text("{:016x}", hash);
}

std::unique_ptr<Source> open_reader(const Data& data, const Graph& model, const Graph& original, const Options& options,
                                    Monitor& monitor) {
  const auto conformer = std::make_shared<const Conformer>(model, options, false);
  auto source = std::make_unique<ChosenSamples>(reader_collection(data, conformer, monitor), options, false, conformer,
                                                original, monitor);
  if (const std::size_t taken = source->choice().taken(); data.count && *data.count > taken) {
    monitor.note(text("The first {} of {} samples were used; raise --samples to use more.", taken, *data.count));
  }
  return source;
}

std::unique_ptr<Source> open_path(const Data& data, const Graph& model, const Graph& original, const Options& options,
                                  Monitor& monitor) {
  const std::size_t inputs = ModelInputs(model, options).fed().size();
  const auto listing = std::make_shared<const Listing>(list_samples(data.path, monitor, inputs));
  const auto conformer = std::make_shared<const Conformer>(model, options, listing->kind == Listing::Kind::images);
  Collection collection = listing->kind == Listing::Kind::stack ? stack_collection(data.path, conformer, monitor)
                                                                : file_collection(listing, conformer, monitor);
  auto source = std::make_unique<ChosenSamples>(std::move(collection), options, true, conformer, original, monitor);
  source->set_fingerprint(fingerprint_of(*listing, source->choice(), monitor));
  source->look_ahead();
  return source;
}

}  // namespace

std::unique_ptr<Source> open_source(const Data& data, const Graph& model, const Options& options, Monitor& monitor,
                                    const Graph* original) {
  if (data.empty()) fail_input("there is no data. Give sample inputs with --data");
  if (bakes_another_filter(model, options)) {
    monitor.warn(
        text("a baked model cannot resize bicubically, as --preprocess {} does, so it resizes linearly. Add "
             "--resize-filter linear to accept that, or leave out --input-size",
             options.preprocess));
  }
  record_samples(data.path, *monitor.files());
  return (data.reader ? open_reader : open_path)(data, model, original != nullptr ? *original : model, options,
                                                 monitor);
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
