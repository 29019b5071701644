#include "runtime/watchdog.h"

#include <algorithm>
#include <utility>

#include "base/fail.h"
#include "base/monitor.h"
#include "base/text.h"

namespace octile {
namespace {

// A run is warned of after a minute, or after this share of the limit if that is sooner.
constexpr double kSecondsBeforeWarning = 60, kShareBeforeWarning = 0.25;
constexpr double kLongestPatrolPause = 1, kShortestPatrolPause = 0.001;

/// Loop is the only operator that can go on for ever.
std::vector<std::string> names_of_loops(const Graph& graph) {
  std::vector<std::string> names;
  for (NodeId id = 0; id < static_cast<NodeId>(graph.node_limit()); ++id) {
    if (graph.node(id).alive() && graph.node(id).is("Loop")) names.push_back(graph.node(id).name());
  }
  return names;
}

}  // namespace

Watchdog::Watchdog(const Graph& graph, const RunLimit& limit, std::stop_token stop)
    : label_(graph.facts.label), loops_(names_of_loops(graph)), limit_(limit), stop_(std::move(stop)), thread_([this] {
        patrol();
      }) {}

Watchdog::~Watchdog() {
  const std::lock_guard lock(mutex_);
  closing_ = true;
  wake_.notify_all();
}

std::string Watchdog::likely_place() const {
  if (loops_.empty()) return "";
  return text(", probably in {} {}", loops_.size() == 1 ? "the Loop" : "one of the Loops", listed(loops_));
}

void Watchdog::patrol() {
  using Seconds = std::chrono::duration<double>;
  const double patience = std::min(kSecondsBeforeWarning, kShareBeforeWarning * limit_.seconds);
  // Looking at intervals costs a run nothing, so that timings stay true.
  const Seconds pause(std::clamp(patience / 4, kShortestPatrolPause, kLongestPatrolPause));
  bool must_warn = limit_.monitor != nullptr;
  std::unique_lock lock(mutex_);
  while (!wake_.wait_for(lock, pause, [&] { return closing_; })) {
    for (Run* run : runs_) {
      const double seconds = Seconds(std::chrono::steady_clock::now() - run->start_).count();
      if (seconds > patience && std::exchange(must_warn, false)) {
        limit_.monitor->warn(text("one run of '{}' has taken over {:g} s{}. --sample-timeout ends it after {:g} s",
                                  label_, patience, likely_place(), limit_.seconds));
      }
      if (seconds > limit_.seconds) run->end_.request_stop();
    }
  }
}

Watchdog::Run::Run(const Watchdog& watchdog) : watchdog_(watchdog), on_stop_(watchdog.stop_, End{&end_}) {
  const std::lock_guard lock(watchdog_.mutex_);
  watchdog_.runs_.push_back(this);
}

Watchdog::Run::~Run() {
  const std::lock_guard lock(watchdog_.mutex_);
  std::erase(watchdog_.runs_, this);
}

void Watchdog::Run::throw_if_ended(std::string_view node) const {
  if (watchdog_.stop_.stop_requested()) throw Error(ErrorKind::interrupted, "interrupted");
  if (!end_.stop_requested()) return;
  fail_limit("one run of '{}' did not end within {:g} s{}. {} --sample-timeout if it needs longer", watchdog_.label_,
             watchdog_.limit_.seconds, node.empty() ? watchdog_.likely_place() : text(": it is stuck in '{}'", node),
             watchdog_.loops_.empty() ? "Raise" : "Check that the sample lets the loop end, or raise");
}

}  // namespace octile
