#include "verify/laps.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <ctime>
#include <utility>
#include <vector>

#include "base/parallel.h"

namespace octile {
namespace {

double wall_seconds() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

double cpu_seconds() { return static_cast<double>(std::clock()) / CLOCKS_PER_SEC; }

bool cpu_clock_is_fine() {
  int changes = 0;
  double last = cpu_seconds();
  for (int read = 0; read < 1000 && changes < 3; ++read) {
    const double now = cpu_seconds();
    changes += now > std::exchange(last, now) ? 1 : 0;
  }
  return changes == 3;
}

double share_of_cores(int threads) {
  // Longer than a few of the scheduler's slices.
  constexpr double kProbeSeconds = 0.03;
  const double wall = wall_seconds(), cpu = cpu_seconds();
  parallel_for(static_cast<std::size_t>(threads), threads, [&](std::size_t) {
    while (wall_seconds() < wall + kProbeSeconds) {
    }
  });
  return (cpu_seconds() - cpu) / ((wall_seconds() - wall) * threads);
}

double upper_median(std::vector<double> values) {
  const auto middle = values.begin() + std::ssize(values) / 2;
  std::ranges::nth_element(values, middle);
  return *middle;
}

/// The first run allocates memory and reads weights from disk, so it is left out where two remain.
std::span<const Lap> warm(std::span<const Lap> laps) { return laps.size() > 2 ? laps.subspan(1) : laps; }

}  // namespace

Clocks system_clocks() {
  static const bool fine = cpu_clock_is_fine();
  if (!fine) return {[] { return Lap{wall_seconds()}; }, [](int) { return 1.0; }};
  return {[] { return Lap{wall_seconds(), cpu_seconds()}; }, share_of_cores};
}

double undisturbed_seconds(std::span<const Lap> laps, int threads) {
  const double least = std::ranges::min(laps, {}, &Lap::wall).wall;
  if (threads > 1 || !were_interrupted(laps)) return least;
  std::vector<double> cpu;
  for (const Lap& lap : warm(laps)) cpu.push_back(lap.cpu.value_or(lap.wall));
  const double usual = upper_median(std::move(cpu));
  return usual > 0 ? std::min(least, usual) : least;
}

bool were_interrupted(std::span<const Lap> laps) {
  if (laps.empty()) return false;
  // Without a CPU clock, all that a run takes beyond the quickest may have gone to others.
  const double least = std::ranges::min(laps, {}, &Lap::wall).wall;
  double wall = 0, cpu = 0;
  for (const Lap& lap : laps.subspan(laps.size() > 1 ? 1 : 0)) {
    wall += lap.wall;
    cpu += lap.cpu.value_or(least / kBusyShare);
  }
  return cpu < kBusyShare * wall;
}

std::size_t rounds_of(std::span<const Lap> floats, std::span<const Lap> quantized) {
  return std::min({kTimingRounds, warm(floats).size(), quantized.empty() ? kTimingRounds : warm(quantized).size()});
}

double spread_between_rounds(std::span<const Lap> floats, std::span<const Lap> quantized, int threads) {
  const std::size_t rounds = rounds_of(floats, quantized);
  const auto seconds = [&](std::span<const Lap> laps, std::size_t round, std::size_t of) {
    if (laps.empty()) return 1.0;
    const std::size_t first = laps.size() * round / of;
    return undisturbed_seconds(laps.subspan(first, (laps.size() * (round + 1) / of) - first), threads);
  };
  const double overall = seconds(floats, 0, 1) / seconds(quantized, 0, 1);
  std::vector<double> distances(rounds);
  for (std::size_t round = 0; round < rounds; ++round) {
    const double speedup = seconds(warm(floats), round, rounds) / seconds(warm(quantized), round, rounds);
    distances[round] = std::abs((speedup / overall) - 1);
  }
  return upper_median(std::move(distances));
}

}  // namespace octile
