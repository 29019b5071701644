#include "calibrate/keeper.h"

#include <algorithm>

#include "data/source.h"

namespace octile {

std::vector<Sample> feeds_of(std::span<const KeptSample> kept) {
  std::vector<Sample> feeds;
  for (const KeptSample& each : kept) feeds.push_back(each.sample);
  return feeds;
}

void Keeper::offer(const Sample& sample) {
  const std::uint64_t hash = hash_sample(sample);
  const std::lock_guard lock(mutex_);
  const auto place = std::ranges::lower_bound(kept_, hash, {}, &KeptSample::hash);
  const bool beyond = hash >= least_dropped_ || static_cast<std::size_t>(place - kept_.begin()) >= limits_.most;
  if (beyond || (place != kept_.end() && place->hash == hash)) return;
  // A copy, since the buffers may be the caller's, or a small part of something large.
  Sample& copy = kept_.insert(place, {.hash = hash})->sample;
  for (const auto& [name, tensor] : sample) copy[name] = Tensor::copy_of(tensor.type(), tensor.shape(), tensor.bytes());

  std::uint64_t bytes = 0;
  for (std::size_t count = 0; count < kept_.size(); ++count) {
    for (const auto& entry : kept_[count].sample) bytes += entry.second.bytes().size();
    if (count < limits_.most && (count < limits_.fewest || bytes <= limits_.bytes)) continue;
    least_dropped_ = kept_[count].hash;
    kept_.resize(count);
  }
}

}  // namespace octile
