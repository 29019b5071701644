#include <fcntl.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <string_view>
#include <thread>

#ifdef __GLIBC__
#include <malloc.h>
#endif

#include "console.h"

namespace octile::cli::console {
namespace {

// A signal handler may do next to nothing, so it wakes a thread through this pipe.
std::array<int, 2> wake_pipe = {-1, -1};

void wake(int /*signal*/) {
  const int saved = errno;
  const char byte = 0;
  [[maybe_unused]] const ssize_t written = write(wake_pipe[1], &byte, 1);
  errno = saved;
}

void handle(int signal, void (*handler)(int)) {
  struct sigaction action = {};
  action.sa_handler = handler;
  action.sa_flags = SA_RESTART;
  sigemptyset(&action.sa_mask);
  sigaction(signal, &action, nullptr);
}

bool is_ignored(int signal) {
  struct sigaction action = {};
  return sigaction(signal, nullptr, &action) == 0 && action.sa_handler == SIG_IGN;
}

}  // namespace

void prepare() {
#ifdef __GLIBC__
  // Left to itself, glibc moves sample-sized buffers onto the heap, where their gaps add up over a long run.
  constexpr int kLargeBuffer = 4 << 20;
  ::mallopt(M_MMAP_THRESHOLD, kLargeBuffer);
  ::mallopt(M_TRIM_THRESHOLD, 2 * kLargeBuffer);
#endif
  // An empty handler, since child processes would inherit SIG_IGN.
  for (const int signal : {SIGPIPE, SIGXFSZ}) handle(signal, [](int) {});
}

std::vector<std::string> arguments(int argc, char** argv) { return {argv + (argc > 0 ? 1 : 0), argv + argc}; }

int terminal_width(Stream stream) {
  const int file = stream == Stream::out ? STDOUT_FILENO : STDERR_FILENO;
  const char* kind = std::getenv("TERM");
  if (isatty(file) == 0 || (kind != nullptr && std::string_view(kind) == "dumb")) return 0;
  winsize size = {};
  return ioctl(file, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

void on_interrupt(std::function<void()> handler) {
  if (pipe(wake_pipe.data()) != 0) return;  // the signals then keep their usual effect
  for (const int end : wake_pipe) fcntl(end, F_SETFD, FD_CLOEXEC);
  fcntl(wake_pipe[1], F_SETFL, O_NONBLOCK);
  std::thread([handler = std::move(handler)] {
    char byte = 0;
    while (read(wake_pipe[0], &byte, 1) == 1) handler();
  }).detach();
  handle(SIGINT, wake);
  handle(SIGTERM, wake);
  if (!is_ignored(SIGHUP)) handle(SIGHUP, wake);  // nohup ignores it
}

void end_process(int exit_code) { std::_Exit(exit_code); }

}  // namespace octile::cli::console
