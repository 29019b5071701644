#pragma once

#include <chrono>
#include <cstddef>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "octile/control.h"
#include "octile/run_files.h"

namespace octile {

/// One call's link to its caller: cancellation, progress, warnings and its files. Safe to use from many threads.
class Monitor {
 public:
  explicit Monitor(Control control = {});

  const std::stop_token& stop_token() const { return control_.stop; }
  /// Never null.
  const std::shared_ptr<RunFiles>& files() const { return control_.files; }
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

  void check_files();

  Control control_;
  Clock::time_point start_ = Clock::now(), next_file_check_;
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

  /// Like the constructor, throws if a stop was asked for or the model changed on disk.
  void advance(std::size_t steps = 1);

 private:
  void publish();

  Monitor& monitor_;
  Progress progress_;
  Monitor::Clock::time_point start_ = Monitor::Clock::now();
};

}  // namespace octile
