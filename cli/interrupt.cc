#include "interrupt.h"

#include <atomic>
#include <chrono>
#include <cstdio>
#include <thread>

#include "console.h"
#include "failure.h"

namespace octile::cli {
namespace {

// A little under a second, which leaves the system time to tear the process down.
constexpr auto kGrace = std::chrono::milliseconds(900);
// Wrappers such as timeout and uv pass on a signal that the process group has already had.
constexpr auto kEcho = std::chrono::milliseconds(150);

std::atomic<bool> echo_is_over = false;
std::atomic<bool> waits_for_work = false;

[[noreturn]] void exit_now(bool json) {
  if (console::terminal_width(console::Stream::error) > 0) std::fputs("\n", stderr);
  console::end_process(report_failure(ErrorKind::interrupted, "interrupted", json));
}

}  // namespace

std::stop_token stop_on_interrupt(bool json) {
  std::stop_source source;
  console::on_interrupt([source, json]() mutable {
    if (echo_is_over) exit_now(json);
    if (source.stop_requested()) return;
    std::thread([json] {
      std::this_thread::sleep_for(kEcho);
      echo_is_over = true;
      std::this_thread::sleep_for(kGrace - kEcho);
      if (!waits_for_work) exit_now(json);
    }).detach();
    source.request_stop();
  });
  return source.get_token();
}

void wait_for_work_on_interrupt() { waits_for_work = true; }

}  // namespace octile::cli
