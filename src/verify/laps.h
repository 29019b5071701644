#pragma once

// The statistics of timed runs.

#include <cstddef>
#include <functional>
#include <optional>
#include <span>

namespace octile {

/// Runs are judged in this many stretches, to see whether their times repeat.
inline constexpr std::size_t kTimingRounds = 5;
/// A speed-up that varies by more than this share is noisy.
inline constexpr double kNoisySpread = 0.1;
/// A process that gets less than this share of its cores is on a busy machine.
inline constexpr double kBusyShare = 0.75;

/// Seconds: a moment, or the length of one run.
struct Lap {
  double wall = 0;
  std::optional<double> cpu;  ///< of the whole process; absent where the system counts it only in coarse ticks
};

struct Clocks {
  std::function<Lap()> now;
  /// The share of that many cores which this process gets when it asks for them.
  std::function<double(int threads)> free_share;
};
Clocks system_clocks();

/// The time of an undisturbed run. That is the least, unless every run on one thread was interrupted, when the usual
/// CPU time is nearer the truth.
double undisturbed_seconds(std::span<const Lap> laps, int threads);

/// Whether other processes took the CPU for much of the runs.
bool were_interrupted(std::span<const Lap> laps);

/// How many rounds `spread_between_rounds` can make of these.
std::size_t rounds_of(std::span<const Lap> floats, std::span<const Lap> quantized);

/// How far the usual round's speed-up lies from that of all runs, as a share of it. With no `quantized` laps it is the
/// spread of the time itself.
double spread_between_rounds(std::span<const Lap> floats, std::span<const Lap> quantized, int threads);

}  // namespace octile
