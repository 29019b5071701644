#pragma once

#include <chrono>
#include <cstddef>
#include <mutex>
#include <string>
#include <vector>

#include "octile/control.h"

namespace octile {

/// One call's link to its caller: cancellation, progress and warnings. Safe to use from many threads.
class Monitor {
 public:
  explicit Monitor(Control control = {}) : control_(std::move(control)) {}

  const std::stop_token& stop_token() const { return control_.stop; }
  /// Throws ErrorKind::interrupted once a stop was asked for. Every long loop calls it.
  void check() const;
  /// Something that the user should act on. Passed on at once, and once only.
  void warn(const std::string& message);
  /// Something that the summary should mention.
  void note(const std::string& message);

  std::vector<std::string> warnings() const;
  std::vector<std::string> notes() const;
  std::vector<StageTime> stage_times() const;
  double seconds() const;

 private:
  friend class Stage;
  using Clock = std::chrono::steady_clock;

  Control control_;
  Clock::time_point start_ = Clock::now();
  mutable std::mutex mutex_;
  std::vector<std::string> warnings_, notes_;
  std::vector<StageTime> stage_times_;
};

/// Reports and times a stage for as long as it lives. Stages do not nest.
class Stage {
 public:
  Stage(Monitor& monitor, std::string name, std::size_t total = 0, std::string unit = "");
  Stage(const Stage&) = delete;
  Stage& operator=(const Stage&) = delete;
  ~Stage();

  /// Also checks for a stop.
  void advance(std::size_t steps = 1);

 private:
  void publish();

  Monitor& monitor_;
  Progress progress_;
  Monitor::Clock::time_point start_ = Monitor::Clock::now();
};

}  // namespace octile
