#include "verify/timing.h"

#include <algorithm>
#include <utility>

#include "base/fail.h"
#include "base/platform/system.h"
#include "base/text.h"

namespace octile {
namespace {

constexpr std::size_t kMostLapsInRound = 400;
// A timing that is unsteady on a quiet machine is made again, up to this many times in all.
constexpr int kMostAttempts = 3;

Lap lap_since(const Lap& start, const Clocks& clocks) {
  const Lap end = clocks.now();
  return {end.wall - start.wall, start.cpu && end.cpu ? std::optional(*end.cpu - *start.cpu) : std::nullopt};
}

double total_seconds(std::span<const Lap> laps) {
  double total = 0;
  for (const Lap& lap : laps) total += lap.wall;
  return total;
}

/// A first run warms up and two can be compared. Each further attempt adds one, unless a run dwarfs the allowance.
bool has_enough(std::span<const Lap> laps, double allowed, int attempt) {
  // Warming up is a small part of so long a run.
  constexpr double kLongSeconds = 2;
  if (!laps.empty() && laps.back().wall > kLongSeconds) return true;
  return std::ssize(laps) >= 2 + attempt || (laps.size() >= 2 && laps.back().wall > 10 * allowed);
}

}  // namespace

std::string sizes_of(const Graph& model, const Sample& sample) {
  constexpr std::size_t kMostSizes = 3;
  std::vector<std::string> sizes;
  for (const ValueId id : model.inputs()) {
    const auto found = sample.find(model.value(id).name());
    if (found == sample.end() || found->second.size() == 0 || sizes.size() == kMostSizes) continue;
    std::vector<std::string> axes;
    for (const std::int64_t size : found->second.shape()) axes.push_back(std::to_string(size));
    if (!axes.empty() && std::ranges::count(sizes, joined(axes, "x")) == 0) sizes.push_back(joined(axes, "x"));
  }
  return joined(sizes);
}

bool same_shapes(const Sample& one, const Sample& other) {
  return std::ranges::equal(one, other,
                            [](const auto& a, const auto& b) { return a.second.shape() == b.second.shape(); });
}

int threads_for_timing(double products, int allowed) {
  constexpr double kLargeModel = 3e9;
  return products > kLargeModel ? allowed : 1;
}

Timer::Timer(const Graph& model, Sample sample, TimingSettings settings, Monitor& monitor, Clocks clocks)
    : sample_(std::move(sample)),
      sizes_(sizes_of(model, sample_)),
      step_(step_to_time(model, sample_)),
      settings_(std::move(settings)),
      monitor_(monitor),
      clocks_(std::move(clocks)) {}

std::vector<Tensor> Timer::run(Side side, const Contestant& contestant, const Sample& sample) {
  const Lap start = clocks_.now();
  std::vector<Tensor> outputs = contestant.loaded->run(sample);
  const Lap lap = lap_since(start, clocks_);
  if ((side == kFloat32 || is_as_by_default(contestant)) && same_shapes(sample, sample_)) laps_[side].push_back(lap);
  return outputs;
}

bool Timer::is_as_by_default(const Contestant& contestant) const {
  return contestant.loaded && (!narrows() || contestant.loaded_with == Floats::runtime_default);
}

std::unique_ptr<LoadedModel> Timer::by_default(Contestant contestant) const {
  if (!contestant.load) return nullptr;
  if (is_as_by_default(contestant)) return std::move(contestant.loaded);
  contestant.loaded.reset();
  platform::trim_heap();
  return contestant.load(Floats::runtime_default);
}

void Timer::time_float(Contestant floats) { time_float(std::move(floats), nullptr); }

std::unique_ptr<LoadedModel> Timer::time_quantized(Contestant quantized) {
  std::unique_ptr<LoadedModel> model = by_default(std::move(quantized));
  if (model) take_turns({{kQuantized, model.get()}});
  return model;
}

std::unique_ptr<LoadedModel> Timer::time_both(Contestant floats, Contestant quantized) {
  std::unique_ptr<LoadedModel> model = by_default(std::move(quantized));
  time_float(std::move(floats), model.get());
  return model;
}

void Timer::time_float(Contestant floats, const LoadedModel* quantized) {
  const auto time = [&](Side side, const LoadedModel* model) {
    std::vector<Turn> turns = {{side, model}};
    if (quantized != nullptr) turns.push_back({kQuantized, quantized});
    take_turns(turns);
  };
  if (!floats.loaded) floats.loaded = floats.load(Floats::float32);
  time(kFloat32, floats.loaded.get());
  if (narrows()) time(kFloatByDefault, by_default(std::move(floats)).get());
}

void Timer::take_turns(const std::vector<Turn>& turns) {
  // On several threads, CPU time cannot tell waiting for a core from having nothing to do.
  if (settings_.threads > 1) cores_were_taken_ |= clocks_.free_share(settings_.threads) < kBusyShare;
  // Earlier runs were not made in these turns, and a quick model can do without them.
  for (const Turn& turn : turns) {
    std::vector<Lap>& laps = laps_[turn.side];
    if (turns.size() > 1 && !laps.empty() && laps.back().wall * kTimingRounds <= settings_.seconds) laps.clear();
  }
  for (int attempt = 1;; ++attempt) {
    run_rounds(turns, sample_, attempt, laps_);
    const std::span<const Lap> first = laps_[turns[0].side];
    const std::span<const Lap> second = turns.size() > 1 ? laps_[turns[1].side] : std::span<const Lap>();
    const bool busy = cores_were_taken_ || were_interrupted(first) || were_interrupted(second);
    if (attempt == kMostAttempts || busy || spread_between_rounds(first, second, settings_.threads) <= kNoisySpread)
      break;
  }
  if (!step_ || (narrows() && turns[0].side == kFloat32)) return;
  try {
    run_rounds(turns, step_->sample, 1, step_laps_);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::input) throw;
    monitor_.note("decoding was not timed, since the model refused one token with a filled cache");
    step_.reset();
  }
}

void Timer::run_rounds(const std::vector<Turn>& turns, const Sample& sample, int attempt, LapsBySide& laps) {
  const double allowed = attempt * settings_.seconds;
  for (std::size_t round = 1; round <= kTimingRounds; ++round) {
    for (const Turn& turn : turns) {
      std::vector<Lap>& own = laps[turn.side];
      const double due = allowed * static_cast<double>(round) / kTimingRounds;
      double spent = total_seconds(own);
      for (std::size_t count = 0; count < kMostLapsInRound; ++count) {
        if (spent >= due && (count > 0 || has_enough(own, allowed, attempt))) break;
        monitor_.check();
        const Lap start = clocks_.now();
        turn.model->feed(sample);
        spent += own.emplace_back(lap_since(start, clocks_)).wall;
      }
    }
  }
}

void Timer::report(Verification& verification) const {
  const Side floats = narrows() ? kFloatByDefault : kFloat32;
  const Side result = laps_[kQuantized].empty() ? floats : kQuantized;
  const auto ms = [&](std::span<const Lap> laps) { return 1000 * undisturbed_seconds(laps, settings_.threads); };
  verification.float_ms = ms(laps_[floats]);
  verification.quantized_ms = ms(laps_[result]);
  Timing& timing = verification.timing.emplace(
      Timing{.threads = settings_.threads,
             .inputs = sizes_,
             .rounds = static_cast<int>(rounds_of(laps_[floats], laps_[kQuantized])),
             .spread = spread_between_rounds(laps_[floats], laps_[kQuantized], settings_.threads),
             .float_type = settings_.float_type});
  timing.busy = cores_were_taken_ || std::ranges::any_of(laps_, were_interrupted);
  if (narrows()) timing.float32_ms = ms(laps_[kFloat32]);
  if (step_) {
    timing.decoding = {ms(step_laps_[floats]), ms(step_laps_[result]), step_->cached_tokens};
    timing.busy |= std::ranges::any_of(step_laps_, were_interrupted);
    timing.spread =
        std::max(timing.spread, spread_between_rounds(step_laps_[floats], step_laps_[kQuantized], settings_.threads));
  }
  timing.noisy = timing.busy || timing.spread > kNoisySpread;
}

}  // namespace octile
