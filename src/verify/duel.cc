#include "verify/duel.h"

#include <algorithm>
#include <vector>

namespace octile {

double duel(const LoadedModel& holder, const LoadedModel& challenger, const Sample& sample, const Monitor& monitor,
            const Clocks& clocks) {
  constexpr std::size_t kFewestLaps = 3, kMostLaps = 400;
  constexpr double kSeconds = 0.8, kSecondsIfClear = 0.1, kClear = 1.08;
  const auto seconds_of = [&](const LoadedModel& model) {
    const double start = clocks.now().wall;
    model.feed(sample);
    return clocks.now().wall - start;
  };
  seconds_of(challenger);  // the first run allocates
  // Neighbouring runs share the machine's state, so the median of their ratios resists a speed that drifts.
  std::vector<double> ratios;
  for (double spent = 0;;) {
    monitor.check();
    const double held = seconds_of(holder), challenged = seconds_of(challenger);
    spent += held + challenged;
    const double ratio = held / std::max(challenged, 1e-9);
    ratios.insert(std::ranges::upper_bound(ratios, ratio), ratio);
    const double median = ratios[ratios.size() / 2];
    const bool clear = ratios.front() > kClear || ratios.back() < 1 / kClear;
    if (ratios.size() >= kMostLaps || (ratios.size() >= kFewestLaps && spent >= (clear ? kSecondsIfClear : kSeconds)))
      return median;
  }
}

}  // namespace octile
