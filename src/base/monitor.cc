#include "base/monitor.h"

#include <algorithm>

#include "octile/error.h"

namespace octile {
namespace {

double seconds_since(std::chrono::steady_clock::time_point start) {
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

bool add_once(std::vector<std::string>& messages, const std::string& message) {
  if (std::ranges::find(messages, message) != messages.end()) return false;
  messages.push_back(message);
  return true;
}

}  // namespace

Monitor::Monitor(Control control) : control_(std::move(control)) {
  if (!control_.files) control_.files = std::make_shared<RunFiles>();
}

void Monitor::check_files() {
  // A model may have thousands of files, so looking at them gets at most this share of the time.
  constexpr int kPauseFactor = 100;
  const std::lock_guard lock(mutex_);
  const Clock::time_point start = Clock::now();
  if (start < next_file_check_) return;
  control_.files->require_unchanged();
  next_file_check_ = start + kPauseFactor * (Clock::now() - start);
}

void Monitor::check() const {
  if (control_.stop.stop_requested()) throw Error(ErrorKind::interrupted, "interrupted");
}

void Monitor::warn(const std::string& message) {
  const std::lock_guard lock(mutex_);
  if (add_once(warnings_, message) && control_.on_warning) control_.on_warning(message);
}

void Monitor::note(const std::string& message) {
  const std::lock_guard lock(mutex_);
  add_once(notes_, message);
}

std::vector<std::string> Monitor::warnings() const {
  const std::lock_guard lock(mutex_);
  return warnings_;
}

std::vector<std::string> Monitor::notes() const {
  const std::lock_guard lock(mutex_);
  return notes_;
}

std::vector<StageTime> Monitor::stage_times() const {
  const std::lock_guard lock(mutex_);
  return stage_times_;
}

double Monitor::seconds() const { return seconds_since(start_); }

Stage::Stage(Monitor& monitor, std::string name, std::size_t total, std::string unit)
    : monitor_(monitor), progress_{.stage = std::move(name), .unit = std::move(unit), .total = total} {
  monitor_.check();
  monitor_.check_files();
  const std::lock_guard lock(monitor_.mutex_);
  publish();
}

Stage::~Stage() {
  const std::lock_guard lock(monitor_.mutex_);
  progress_.finished = true;
  publish();
  auto& times = monitor_.stage_times_;
  auto same = std::ranges::find(times, progress_.stage, &StageTime::stage);
  if (same == times.end()) same = times.insert(same, {.stage = progress_.stage});
  same->seconds += seconds_since(start_);
}

void Stage::advance(std::size_t steps) {
  monitor_.check();
  monitor_.check_files();
  const std::lock_guard lock(monitor_.mutex_);
  progress_.done += steps;
  publish();
}

void Stage::publish() {
  if (monitor_.control_.on_progress) monitor_.control_.on_progress(progress_);
}

}  // namespace octile
