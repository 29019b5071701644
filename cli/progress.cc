#include "progress.h"

#include <algorithm>
#include <array>
#include <cstdio>

#include "console.h"
#include "printing.h"

namespace octile::cli {
namespace {

constexpr auto kRedrawPeriod = std::chrono::milliseconds(100);
constexpr double kSecondsBeforeBar = 0.3;
constexpr double kSecondsBeforeLine = 1;
constexpr double kSecondsBetweenLines = 10;

double seconds(std::chrono::steady_clock::duration span) { return std::chrono::duration<double>(span).count(); }

template <typename... Values>
std::string formatted(const char* format, Values... values) {
  std::array<char, 64> buffer{};
  std::snprintf(buffer.data(), buffer.size(), format, values...);
  return buffer.data();
}

std::string clock_text(double seconds) {
  const auto whole = static_cast<int>(std::min(seconds + 0.5, 1e9));
  if (whole < 3600) return formatted("%d:%02d", whole / 60, whole % 60);
  return formatted("%d:%02d:%02d", whole / 3600, whole / 60 % 60, whole % 60);
}

/// "120/512, 14.2 samples/s, 0:27 left"
std::string status_text(const Progress& progress, double rate, double elapsed) {
  std::string status;
  if (progress.total > 0) {
    status = std::to_string(progress.done) + "/" + std::to_string(progress.total) + ", ";
  } else if (progress.done > 0) {
    status = std::to_string(progress.done) + ", ";
  }
  const std::string unit = progress.unit.empty() ? "step" : progress.unit;
  if (rate >= 1) status += formatted(rate < 100 ? "%.1f " : "%.0f ", rate) + unit + "s/s, ";
  if (rate > 0 && rate < 1) status += formatted("%.1f s/", 1 / rate) + unit + ", ";
  if (progress.finished) return status + "took " + clock_text(elapsed);
  if (rate <= 0 || progress.total <= progress.done) return status + clock_text(elapsed) + " so far";
  return status + clock_text(static_cast<double>(progress.total - progress.done) / rate) + " left";
}

std::string bar_line(const Progress& progress, const std::string& status, std::size_t columns) {
  constexpr std::size_t kShortestBar = 8;
  constexpr std::size_t kLongestBar = 30;
  constexpr std::size_t kRoomForStatus = 42;
  std::string line = progress.stage + " ";
  const std::size_t taken = line.size() + kRoomForStatus;
  if (progress.total > 0 && columns >= taken + kShortestBar) {
    const std::size_t length = std::min(kLongestBar, columns - taken);
    const double share = std::min(1.0, static_cast<double>(progress.done) / static_cast<double>(progress.total));
    const auto filled = static_cast<std::size_t>(share * static_cast<double>(length));
    line += "[" + std::string(filled, '#') + std::string(length - filled, '.') + "] ";
  }
  return for_terminal(line + status).substr(0, columns);
}

}  // namespace

ProgressDisplay::~ProgressDisplay() {
  {
    const std::lock_guard lock(mutex_);
    closed_ = true;
    erase();
  }
  wake_.notify_one();
  if (thread_.joinable()) thread_.join();
}

void ProgressDisplay::update(const Progress& progress) {
  const std::lock_guard lock(mutex_);
  const Clock::time_point now = Clock::now();
  if (progress_.finished || progress.stage != progress_.stage) {
    start_ = now;
    done_at_start_ = progress.done;
    next_line_ = kSecondsBeforeLine;
    wrote_line_ = false;
  } else if (progress_.done == 0 && progress.done > 1 && now - start_ < kRedrawPeriod) {
    done_at_start_ = progress.done;  // a resumed run's head start says nothing about its rate
  }
  last_step_ = now;
  progress_ = progress;
  if (progress.finished) {
    erase();
    if (wrote_line_) draw();
  } else if (!thread_.joinable()) {
    thread_ = std::thread(&ProgressDisplay::draw_until_closed, this);
  }
}

void ProgressDisplay::warn(const std::string& message) {
  const std::lock_guard lock(mutex_);
  // The calls of one command, such as quantizing and then measuring layers, may each find the same thing.
  if (std::ranges::count(warnings_, message) > 0) return;
  warnings_.push_back(message);
  erase();
  print_message("warning", message);
}

std::vector<std::string> ProgressDisplay::warnings() const {
  const std::lock_guard lock(mutex_);
  return warnings_;
}

void ProgressDisplay::draw_until_closed() {
  std::unique_lock lock(mutex_);
  while (!wake_.wait_for(lock, kRedrawPeriod, [this] { return closed_; })) {
    if (!progress_.finished) draw();
  }
}

void ProgressDisplay::draw() {
  const double elapsed = seconds(Clock::now() - start_);
  const double worked = seconds(last_step_ - start_);
  const double rate = worked > 0 ? static_cast<double>(progress_.done - done_at_start_) / worked : 0;
  const std::string status = status_text(progress_, rate, elapsed);
  if (const int width = console::terminal_width(console::Stream::error); width > 0) {
    if (elapsed < kSecondsBeforeBar) return;
    // The last column stays empty, since some terminals wrap on reaching it.
    const auto columns = static_cast<std::size_t>(width - 1);
    std::string line = bar_line(progress_, status, columns);
    drawn_columns_ = std::min(columns, std::max(drawn_columns_, line.size()));
    line.resize(drawn_columns_, ' ');
    std::fputs(("\r" + line).c_str(), stderr);
  } else if (elapsed >= next_line_ || progress_.finished) {
    std::fputs((for_terminal(progress_.stage + ": " + status) + '\n').c_str(), stderr);
    next_line_ = elapsed + std::max(kSecondsBetweenLines, elapsed / 10);
    wrote_line_ = true;
  }
}

void ProgressDisplay::erase() {
  if (drawn_columns_ > 0) std::fputs(("\r" + std::string(drawn_columns_, ' ') + "\r").c_str(), stderr);
  drawn_columns_ = 0;
}

}  // namespace octile::cli
