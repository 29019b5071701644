#pragma once

// The streaming pass: each sample runs once, and taps fold every activation into a sketch while it is live.

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/monitor.h"
#include "calibrate/budget.h"
#include "calibrate/keeper.h"
#include "calibrate/statistics.h"
#include "data/source.h"

namespace octile {

struct TapRequest {
  ValueId value = kNone;
  bool histogram = true;
  std::optional<int> channel_axis;  ///< also keep statistics for each channel
};

/// The most that the requests' sketches take.
std::uint64_t statistics_bytes(std::span<const TapRequest> requests);

/// A source whose first readable sample can be looked at before the pass, to size and check things by.
class PeekedSource final : public Source {
 public:
  /// Throws if there is no readable sample.
  explicit PeekedSource(std::unique_ptr<Source> source, const Monitor& monitor);

  const Sample& first() const { return first_; }
  std::optional<Item> next() override;
  std::optional<std::size_t> chosen() const override { return source_->chosen(); }
  std::optional<std::size_t> available() const override { return source_->available(); }
  std::string fingerprint() const override { return source_->fingerprint(); }
  std::uint64_t loading_bytes() const override { return source_->loading_bytes(); }

 private:
  std::unique_ptr<Source> source_;
  Sample first_;
  std::mutex mutex_;
  std::optional<Item> peeked_;
};

struct PassSettings {
  Resources resources;
  KeepLimits keep;
  std::string source_key;  ///< under which `StatisticsData::items` lists this source's items
  /// Called now and then in a long pass, while no sample is half counted.
  std::function<void()> checkpoint;
  /// Whether a feed is too large to run beside others. Throws if it is too large to run at all.
  std::function<bool(const Item&, const Sample&)> runs_alone;
};

/// Adds the source's samples to `statistics`, skipping the items that it lists already.
void run_pass(const Graph& graph, std::span<const TapRequest> requests, Source& source, const PassSettings& settings,
              StatisticsData& statistics, Monitor& monitor);

/// Taps that fill `statistics`, which must outlive them. Safe for runs side by side.
std::vector<Tap> sketching_taps(const Graph& graph, std::span<const TapRequest> requests, StatisticsData& statistics);

}  // namespace octile
