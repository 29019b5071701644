#include "verify/compare/layer_error.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "base/fail.h"
#include "base/platform/system.h"
#include "base/text.h"
#include "graph/layers.h"
#include "judge/fidelity.h"
#include "verify/compare/channel_fit.h"
#include "verify/compare/clipping.h"
#include "verify/compare/hybrid.h"

namespace octile {
namespace {

// Above this, a difference is float rounding.
constexpr double kExactDb = 90;
constexpr std::size_t kMostEffectSamples = 4;
// ONNX Runtime takes a time to load a model that grows with the square of its If nodes.
constexpr std::size_t kMostSwitches = 4096;
// Exact values that are held for the accumulated error, over all tensors and samples.
constexpr std::size_t kHeldValues = 8'000'000;

/// At most `most` values, spread over every channel and place. They depend on nothing but the size.
std::vector<float> spread_over(std::span<const float> values, std::size_t most) {
  if (values.size() <= most) return {values.begin(), values.end()};
  std::vector<float> picked(most);
  const double stride = static_cast<double>(values.size()) / static_cast<double>(most);
  for (std::size_t i = 0; i < most; ++i) {
    const auto step = static_cast<double>(i);
    const double jitter = std::fmod(step * std::numbers::phi, 1.0);
    picked[i] = values[std::min(values.size() - 1, static_cast<std::size_t>((step + jitter) * stride))];
  }
  return picked;
}

std::optional<double> decibels_of(const std::optional<ErrorSums>& sums) {
  if (!sums || !std::isfinite(sums->signal)) return std::nullopt;
  const double db = decibels(sums->signal, sums->noise);
  return db > kExactDb ? kUnchangedDb : db;
}

void add_to(std::optional<ErrorSums>& total, const ErrorSums& sums) { (total ? *total : total.emplace()) += sums; }

class LayerStudy {
 public:
  LayerStudy(const Graph& floats, const Graph& quantized, std::span<const Sample> samples,
             const LayerSettings& settings, Monitor& monitor)
      : floats_(floats),
        quantized_(quantized),
        samples_(samples),
        settings_(settings),
        monitor_(monitor),
        matching_(match_models(floats, quantized)),
        tallies_(matching_.pieces.size()),
        held_each_(std::max<std::size_t>(kHeldValues / (samples.size() * (tallies_.size() + 1)), 64)) {
    settings_.session.literal = true;
    for (std::size_t i = 0; i < tallies_.size(); ++i) {
      tallies_[i].may_be_rescaled = !floats.value(matching_.pieces[i].end).is_output();
      tallies_[i].held.resize(samples.size());
    }
  }

  void run(Comparison& comparison) {
    if (matching_.unmatched_layers > 0) {
      monitor_.note(
          text("{} matched no float tensor of the quantized model; their error shows at the next node that did",
               counted(matching_.unmatched_layers, "layer")));
    }
    if (floats_.block_limit() > 1) monitor_.note("the layers inside an If, Loop or Scan count as that one node");
    unless_refused("the layers could not be run one by one", [&] { study_alone(comparison); });
    platform::trim_heap();
    unless_refused("the quantized model's inner tensors could not be read", [&] { study_whole(comparison); });
    comparison.layer_samples = samples_.size();
    for (std::size_t i = 0; i < tallies_.size(); ++i) {
      const LayerError& layer = comparison.layers.emplace_back(describe(i));
      if (layer.effect_db.value_or(kUnchangedDb) < kUnchangedDb)
        comparison.worst_layers.push_back({layer.node, *layer.effect_db});
    }
    std::ranges::stable_sort(comparison.worst_layers, {}, &LayerHarm::sqnr_db);
  }

 private:
  enum class Step { fitting, measuring, trying };
  struct Tally {
    bool may_be_rescaled = false;  ///< nothing could undo that after an output
    ChannelFit fit;
    std::optional<ErrorSums> alone, accumulated;
    std::optional<double> loss;
    std::vector<std::vector<float>> held;  ///< by sample
  };

  /// The outputs were compared already, so a model that defeats the rest still gets that answer.
  template <typename Work>
  void unless_refused(std::string_view what, Work work) {
    try {
      work();
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::input) throw;
      monitor_.warn(text("{}, so some figures are missing. {}", what, error.what()));
    }
  }

  void see_pair(Tally& tally, const Activation& pair, std::span<float> out) const {
    Shape shape(pair.shape.begin(), pair.shape.end());
    shape[0] /= 2;
    const std::size_t size = out.size() / 2;
    const Activation exact{pair.values.first(size), shape};
    const Activation changed{pair.values.last(size), shape};
    if (step_ == Step::trying) return tally.fit.undo(changed, out.first(size));
    if (step_ == Step::fitting) {
      if (tally.may_be_rescaled) tally.fit.learn(exact, changed.values, settings_.rescaling_gain_db.value_or(0));
      return;
    }
    tally.fit.undo(changed, out.last(size));
    add_to(tally.alone, compare_values(exact.values, out.last(size)));
    tally.held[sample_] = spread_over(exact.values, held_each_);
  }

  std::vector<Tap> taps_for(const Hybrid& hybrid) {
    std::vector<Tap> taps;
    for (std::size_t i = 0; i < tallies_.size(); ++i) {
      Tally& tally = tallies_[i];
      const auto see = [this, &tally](const Activation& in, std::span<float> out, void*) { see_pair(tally, in, out); };
      const auto hold = [this, &tally](const Activation& in, void*) {
        if (step_ == Step::measuring) tally.held[sample_] = spread_over(in.values, held_each_);
      };
      taps.push_back(hybrid.pairs[i] != kNone ? Tap{.value = hybrid.pairs[i], .rewrite = see}
                                              : Tap{.value = matching_.pieces[i].end, .observe = hold});
    }
    if (!settings_.rescaling_gain_db) return taps;
    for (const Hybrid::Feed& feed : hybrid.feeds) {
      const ChannelFit& fit = tallies_[feed.piece].fit;
      taps.push_back({.value = feed.value,
                      .rewrite = [&fit](const Activation& in, std::span<float> out, void*) { fit.apply(in, out); }});
    }
    return taps;
  }

  Outputs run_with(const Session& session, std::size_t sample, std::span<const std::size_t> pieces) {
    std::vector<std::byte> on(tallies_.size());
    for (const std::size_t piece : pieces) on[piece] = std::byte{1};
    Sample feed = samples_[sample_ = sample];
    feed[switches_] = Tensor::copy_of(DataType::boolean, {std::ssize(on)}, on);
    return session.run(feed);
  }

  void study_alone(Comparison& comparison) {
    if (tallies_.empty()) return;
    const std::size_t fitted = settings_.rescaling_gain_db ? samples_.size() : 0;
    std::optional<Stage> stage(std::in_place, monitor_, "Measuring layers", fitted + samples_.size(), "run");
    if (tallies_.size() > kMostSwitches)
      monitor_.note(text("only the first {} of {} nodes were measured alone", kMostSwitches, tallies_.size()));
    const Hybrid hybrid = make_hybrid(floats_, quantized_, matching_.pieces, kMostSwitches);
    switches_ = hybrid.switches;
    const Session session(hybrid.graph, settings_.session, taps_for(hybrid));
    std::vector<std::size_t> pieces(tallies_.size());
    for (std::size_t i = 0; i < pieces.size(); ++i) pieces[i] = i;
    // A piece's fit is ready before its readers run, so one pass fits a chain of any length.
    step_ = Step::fitting;
    for (std::size_t i = 0; i < fitted; ++i, stage->advance()) run_with(session, i, pieces);
    step_ = Step::measuring;
    for (std::size_t i = 0; i < samples_.size(); ++i, stage->advance()) {
      Outputs outputs = run_with(session, i, pieces);
      if (i < kMostEffectSamples) reference_.push_back(std::move(outputs));
    }
    stage.reset();

    step_ = Step::trying;
    std::erase_if(pieces, [&](std::size_t i) {
      const std::optional<double> alone = decibels_of(tallies_[i].alone);
      if (alone == kUnchangedDb) tallies_[i].loss = 0;
      return alone.value_or(kUnchangedDb) == kUnchangedDb;
    });
    if (!pieces.empty()) try_pieces(session, std::move(pieces));
    comparison.effect_samples = reference_.size();
  }

  double loss_with(const Session& session, std::span<const std::size_t> pieces, Stage& stage) {
    Fidelity fidelity(floats_);
    for (std::size_t i = 0; i < reference_.size(); ++i) fidelity.add(reference_[i], run_with(session, i, pieces));
    if (pieces.size() == 1) tallies_[pieces.front()].loss = fidelity.loss();
    stage.advance();
    return fidelity.loss();
  }

  void try_pieces(const Session& session, std::vector<std::size_t> pieces) {
    const std::size_t count = pieces.size();
    reference_.resize(std::clamp<std::size_t>(settings_.runs / count, 1, reference_.size()));
    Stage stage(monitor_, "Trying layers", std::min(count, settings_.runs), "trial");
    if (count > settings_.runs) {
      const std::size_t stretches = std::max<std::size_t>(settings_.runs / 3, 1);
      put_likeliest_first(session, pieces, stretches, stage);
      pieces.resize(settings_.runs - std::min(stretches, settings_.runs));
      monitor_.note(text("the effect on the outputs was measured for the {} likeliest of {} quantized nodes",
                         pieces.size(), count));
    }
    for (const std::size_t piece : pieces) {
      if (!tallies_[piece].loss) loss_with(session, std::span(&piece, 1), stage);
    }
  }

  /// Tries whole stretches, and shares each one's loss among its pieces by their own errors. The root keeps a piece
  /// with a small error at a sensitive place in the running.
  void put_likeliest_first(const Session& session, std::vector<std::size_t>& pieces, std::size_t stretches,
                           Stage& stage) {
    const auto error_of = [&](std::size_t i) { return std::pow(10.0, -decibels_of(tallies_[i].alone).value() / 20); };
    std::vector<double> guesses(tallies_.size());
    for (std::size_t s = 0; s < stretches; ++s) {
      const std::size_t first = s * pieces.size() / stretches;
      const auto stretch = std::span(pieces).subspan(first, (s + 1) * pieces.size() / stretches - first);
      const double loss = loss_with(session, stretch, stage);
      double errors = 0;
      for (const std::size_t i : stretch) errors += error_of(i);
      for (const std::size_t i : stretch) guesses[i] = loss * error_of(i) / errors;
    }
    std::ranges::stable_sort(pieces, std::greater(), [&](std::size_t i) { return guesses[i]; });
  }

  void see_counterpart(Tally& tally, const Activation& in) const {
    std::vector<float> restored(tally.fit.found() ? in.values.size() : 0);
    if (tally.fit.found()) tally.fit.undo(in, restored);
    const std::vector<float> got = spread_over(tally.fit.found() ? restored : in.values, held_each_);
    if (got.size() == tally.held[sample_].size()) add_to(tally.accumulated, compare_values(tally.held[sample_], got));
  }

  void study_whole(Comparison& comparison) {
    Stage stage(monitor_, "Following the error", samples_.size(), "sample");
    ClippingWatch clipping(quantized_, matching_);
    std::vector<Tap> taps = clipping.taps();
    for (std::size_t i = 0; i < tallies_.size(); ++i) {
      taps.push_back({.value = matching_.pieces[i].counterpart,
                      .observe = [this, i](const Activation& in, void*) { see_counterpart(tallies_[i], in); }});
    }
    const Session session(quantized_, settings_.session, std::move(taps));
    for (sample_ = 0; sample_ < samples_.size(); ++sample_, stage.advance()) session.feed(samples_[sample_]);
    comparison.clipping = clipping.results();
  }

  LayerError describe(std::size_t index) const {
    const MatchedPiece& piece = matching_.pieces[index];
    const Tally& tally = tallies_[index];
    const Node& head = floats_.node(piece.head);
    LayerError layer{.node = head.name(),
                     .op = head.op,
                     .layer = counts_as_layer(floats_, head),
                     .tensor = floats_.value(piece.end).name(),
                     .alone_db = decibels_of(tally.alone),
                     .accumulated_db = decibels_of(tally.accumulated),
                     .rescaled = tally.fit.found()};
    for (const NodeId id : piece.nodes) layer.computed_by.push_back(quantized_.node(id).name());
    if (tally.loss) layer.effect_db = decibels_of(ErrorSums{.signal = 1, .noise = *tally.loss});
    return layer;
  }

  const Graph& floats_;
  const Graph& quantized_;
  std::span<const Sample> samples_;
  LayerSettings settings_;
  Monitor& monitor_;
  Matching matching_;
  std::vector<Tally> tallies_;  // by piece
  std::size_t held_each_;
  std::string switches_;
  std::vector<Outputs> reference_;
  // What the taps are to do in this run
  Step step_ = Step::fitting;
  std::size_t sample_ = 0;
};

}  // namespace

void measure_layers(const Graph& floats, const Graph& quantized, std::span<const Sample> samples,
                    const LayerSettings& settings, Monitor& monitor, Comparison& comparison) {
  LayerStudy(floats, quantized, samples, settings, monitor).run(comparison);
}

}  // namespace octile
