#pragma once

#include <chrono>
#include <condition_variable>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "octile/control.h"

namespace octile::cli {

/// Shows stages that last on standard error: a bar on a terminal, an occasional line elsewhere. It draws from its own
/// thread, so the work never waits for the terminal and the clock goes on during a slow step.
class ProgressDisplay {
 public:
  ProgressDisplay() = default;
  ProgressDisplay(const ProgressDisplay&) = delete;
  ProgressDisplay& operator=(const ProgressDisplay&) = delete;
  ~ProgressDisplay();

  void update(const Progress& progress);
  void warn(const std::string& message);
  /// Those shown so far.
  std::vector<std::string> warnings() const;

 private:
  using Clock = std::chrono::steady_clock;

  void draw_until_closed();
  void draw();
  void erase();

  mutable std::mutex mutex_;
  std::vector<std::string> warnings_;
  std::condition_variable wake_;
  Progress progress_{.finished = true};
  Clock::time_point start_, last_step_;
  std::size_t done_at_start_ = 0;
  double next_line_ = 0;  ///< seconds into the stage
  bool wrote_line_ = false;
  std::size_t drawn_columns_ = 0;
  bool closed_ = false;
  std::thread thread_;
};

}  // namespace octile::cli
