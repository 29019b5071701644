#include "calibrate/pass.h"

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <utility>

#include "base/fail.h"
#include "base/parallel.h"
#include "base/text.h"

namespace octile {
namespace {

using Clock = std::chrono::steady_clock;

constexpr auto kShortestCheckpointInterval = std::chrono::seconds(2);
// Checkpoints take at most about one part in this many of the time.
constexpr int kCheckpointShare = 100;
// Waiting for the other runs to end counts too, but must not make a slow model's checkpoints rare.
constexpr auto kMostCountedWait = std::chrono::milliseconds(300);

class Pass {
 public:
  Pass(const Session& session, Source& source, const PassSettings& settings, StatisticsData& statistics,
       Monitor& monitor)
      : session_(session),
        source_(source),
        settings_(settings),
        statistics_(statistics),
        counted_(statistics.items[settings.source_key]),
        earlier_(counted_),
        keeper_(settings.keep, statistics.kept),
        stage_(monitor, "Calibrating", source.chosen().value_or(0), "sample") {}

  void run() {
    const Resources& resources = settings_.resources;
    // With fewer workers than cores, one more thread reads and decodes ahead of them.
    const int threads = resources.workers + (resources.workers < resources.threads ? 1 : 0);
    parallel_for(threads, threads, [&](std::size_t) {
      try {
        work();
      } catch (...) {
        const std::lock_guard lock(mutex_);
        failed_ = true;
        changed_.notify_all();
        throw;
      }
    });
    std::ranges::sort(counted_);
  }

 private:
  void work() {
    while (const std::optional<Item> item = source_.next()) {
      if (!std::ranges::binary_search(earlier_, item->index)) {
        const std::vector<Sample> feeds = item->load();
        const bool alone = settings_.runs_alone && std::ranges::any_of(feeds, [&](const Sample& feed) {
                             return settings_.runs_alone(*item, feed);
                           });
        const int places = alone ? settings_.resources.workers : 1;
        if (!enter(places)) return;
        for (const Sample& feed : feeds) count(*item, feed);
        leave(*item, feeds.size(), places);
      }
      stage_.advance(item->samples);
    }
  }

  void count(const Item& item, const Sample& feed) {
    keeper_.offer(feed);
    try {
      session_.feed(feed);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::input) throw;
      fail_input("{}: {}", item.label, error.what());
    }
  }

  bool checkpoint_is_due() const { return settings_.checkpoint && Clock::now() >= next_checkpoint_; }

  bool enter(int places) {
    std::unique_lock lock(mutex_);
    if (!waiting_since_ && checkpoint_is_due()) waiting_since_ = Clock::now();
    changed_.wait(lock, [&] {
      return failed_ || running_ == 0 || (running_ + places <= settings_.resources.workers && !checkpoint_is_due());
    });
    if (failed_) return false;
    if (running_ == 0 && checkpoint_is_due()) {
      const Clock::time_point now = Clock::now();
      const Clock::time_point start = std::max(waiting_since_.value_or(now), now - kMostCountedWait);
      waiting_since_.reset();
      std::ranges::sort(counted_);
      settings_.checkpoint();
      next_checkpoint_ = Clock::now() + std::max<Clock::duration>(kShortestCheckpointInterval,
                                                                  kCheckpointShare * (Clock::now() - start));
      changed_.notify_all();
    }
    running_ += places;
    return true;
  }

  void leave(const Item& item, std::size_t runs, int places) {
    const std::lock_guard lock(mutex_);
    running_ -= places;
    counted_.push_back(item.index);
    statistics_.runs += runs;
    if (runs > 0) statistics_.samples += item.samples;
    changed_.notify_all();
  }

  const Session& session_;
  Source& source_;
  const PassSettings& settings_;
  StatisticsData& statistics_;
  std::vector<std::size_t>& counted_;
  const std::vector<std::size_t> earlier_;
  Keeper keeper_;
  Stage stage_;
  std::mutex mutex_;
  std::condition_variable changed_;
  int running_ = 0;
  bool failed_ = false;
  std::optional<Clock::time_point> waiting_since_;  // for the runs that hold up a checkpoint
  Clock::time_point next_checkpoint_ = Clock::now() + kShortestCheckpointInterval;
};

void warn_of_non_finite(const Graph& graph, std::span<const TapRequest> requests, const StatisticsData& statistics,
                        Monitor& monitor) {
  std::vector<std::string> names;
  std::uint64_t total = 0;
  for (const TapRequest& request : requests) {
    const std::string& name = graph.value(request.value).name();
    const std::uint64_t count = statistics.values.at(name).sketch.non_finite();
    if (count > 0) names.push_back(name);
    total += count;
  }
  if (total == 0) return;
  monitor.warn(text("NaN or infinity came up {} in {}. Ranges were taken from the finite values",
                    counted(total, "time"), listed(names)));
}

}  // namespace

std::uint64_t statistics_bytes(std::span<const TapRequest> requests) {
  std::uint64_t bytes = 0;
  for (const TapRequest& request : requests) bytes += Sketch::most_bytes(request.histogram);
  return bytes;
}

PeekedSource::PeekedSource(std::unique_ptr<Source> source, const Monitor& monitor) : source_(std::move(source)) {
  while ((peeked_ = source_->next())) {
    monitor.check();
    std::vector<Sample> feeds = peeked_->load();
    if (feeds.empty()) continue;
    first_ = feeds.front();
    peeked_->load = [loaded = std::move(feeds)] { return loaded; };
    return;
  }
  fail_input("the data holds no samples. Give at least one");
}

std::optional<Item> PeekedSource::next() {
  {
    const std::lock_guard lock(mutex_);
    if (peeked_) return std::exchange(peeked_, std::nullopt);
  }
  return source_->next();
}

std::vector<Tap> sketching_taps(const Graph& graph, std::span<const TapRequest> requests, StatisticsData& statistics) {
  std::vector<Tap> taps;
  for (const TapRequest& request : requests) {
    ValueStatistics fresh{Sketch(request.histogram)};
    if (request.channel_axis) fresh.channels.emplace(*request.channel_axis);
    ValueStatistics& gathered =
        statistics.values.try_emplace(graph.value(request.value).name(), std::move(fresh)).first->second;
    taps.push_back({request.value, [&gathered, mutex = std::make_shared<std::mutex>()](const Activation& seen, void*) {
                      const std::lock_guard lock(*mutex);
                      gathered.sketch.add(seen.values);
                      if (gathered.channels) gathered.channels->add(seen.values, seen.shape);
                      ++gathered.calls;
                    }});
  }
  return taps;
}

void run_pass(const Graph& graph, std::span<const TapRequest> requests, Source& source, const PassSettings& settings,
              StatisticsData& statistics, Monitor& monitor) {
  // The time that the runtime takes to change the convolutions' layout grows with the square of the graph. The number
  // of samples has no say here: a layout changes the last bits, and statistics must not hang on how data is split.
  constexpr std::size_t kManyNodes = 5000;
  SessionSettings session_settings = settings.resources.session;
  session_settings.brief = graph.node_limit() > kManyNodes;
  const Session session(graph, session_settings, sketching_taps(graph, requests, statistics));
  Pass(session, source, settings, statistics, monitor).run();
  warn_of_non_finite(graph, requests, statistics, monitor);
}

}  // namespace octile
