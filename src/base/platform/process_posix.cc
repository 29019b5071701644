#ifndef _WIN32

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <cstring>
#include <optional>

#include "base/fail.h"
#include "base/platform/process.h"

#ifdef __APPLE__
#include <crt_externs.h>
#define environ (*_NSGetEnviron())
#endif

namespace octile::platform {
namespace {

using End = ProcessResult::End;

constexpr int kPollMilliseconds = 10;
constexpr std::size_t kReadBytes = std::size_t{16} << 10;

class Pipe {
 public:
  Pipe() {
#ifdef __APPLE__
    const bool made = ::pipe(ends_.data()) == 0 && ::fcntl(ends_[0], F_SETFD, FD_CLOEXEC) == 0 &&
                      ::fcntl(ends_[1], F_SETFD, FD_CLOEXEC) == 0;
#else
    const bool made = ::pipe2(ends_.data(), O_CLOEXEC) == 0;
#endif
    if (!made) fail_limit("cannot start a child process: {}", std::strerror(errno));
  }
  Pipe(const Pipe&) = delete;
  Pipe& operator=(const Pipe&) = delete;
  ~Pipe() {
    for (const int end : ends_) ::close(end);
  }

  int reader() const { return ends_[0]; }
  int writer() const { return ends_[1]; }

 private:
  std::array<int, 2> ends_{};
};

/// A stream of -1 is the null device, and a group of 0 is a new one. Returns an error number.
int spawn(pid_t& child, const std::vector<std::string>& arguments, int input, int output, pid_t group) {
  posix_spawn_file_actions_t files;
  ::posix_spawn_file_actions_init(&files);
  for (const int stream : {STDOUT_FILENO, STDERR_FILENO}) {
    if (output >= 0) ::posix_spawn_file_actions_adddup2(&files, output, stream);
  }
  if (input >= 0) ::posix_spawn_file_actions_adddup2(&files, input, STDIN_FILENO);
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if ((stream == STDIN_FILENO ? input : output) >= 0) continue;
    ::posix_spawn_file_actions_addopen(&files, stream, "/dev/null", O_RDWR, 0);
  }

  posix_spawnattr_t attributes;
  ::posix_spawnattr_init(&attributes);
  sigset_t signals;
  sigemptyset(&signals);
  ::posix_spawnattr_setsigmask(&attributes, &signals);
  sigfillset(&signals);
  ::posix_spawnattr_setsigdefault(&attributes, &signals);
  ::posix_spawnattr_setpgroup(&attributes, group);
  ::posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);

  std::vector<char*> words;
  words.reserve(arguments.size() + 1);
  for (const std::string& argument : arguments) words.push_back(const_cast<char*>(argument.c_str()));
  words.push_back(nullptr);
  const int failure = ::posix_spawnp(&child, words[0], &files, &attributes, words.data(), environ);
  ::posix_spawnattr_destroy(&attributes);
  ::posix_spawn_file_actions_destroy(&files);
  return failure;
}

void reap(pid_t child) {
  while (child > 0 && ::waitpid(child, nullptr, 0) < 0 && errno == EINTR) {
  }
}

/// A process group, killed on destruction. Its leader waits on a pipe that only this process holds open and then
/// kills the group, so that even a SIGKILL of this process leaves nothing running.
class Group {
 public:
  Group() {
    if (spawn(leader_, {"/bin/sh", "-c", "read line; kill -s KILL 0"}, lifeline_.reader(), -1, 0) != 0) leader_ = 0;
  }
  Group(const Group&) = delete;
  Group& operator=(const Group&) = delete;
  ~Group() {
    if (const pid_t group = leader_ > 0 ? leader_ : child_; group > 0) ::kill(-group, SIGKILL);
    if (running_) ::kill(child_, SIGKILL);  // it may have left the group
    if (running_) reap(child_);
    reap(leader_);
  }

  /// Returns an error number.
  int start(const std::vector<std::string>& arguments, int output) {
    const int failure = spawn(child_, arguments, -1, output, leader_);
    running_ = failure == 0;
    if (!running_) child_ = 0;
    return failure;
  }

  /// The child's wait status, once it has ended. It is 0 in a host that ignores SIGCHLD, where none can be had.
  std::optional<int> status() {
    int status = 0;
    running_ = ::waitpid(child_, &status, WNOHANG) == 0;
    return running_ ? std::nullopt : std::optional(status);
  }

 private:
  Pipe lifeline_;
  pid_t leader_ = 0, child_ = 0;
  bool running_ = false;
};

/// Whether anything came within the time.
bool read_some(int stream, int milliseconds, std::string& output) {
  pollfd request{.fd = stream, .events = POLLIN, .revents = 0};
  if (::poll(&request, 1, milliseconds) <= 0) return false;
  std::array<char, kReadBytes> buffer;
  const ssize_t count = ::read(stream, buffer.data(), buffer.size());
  if (count <= 0) return false;
  output.append(buffer.data(), static_cast<std::size_t>(count));
  if (output.size() > kKeptOutputBytes) output.erase(0, output.size() - kKeptOutputBytes);
  return true;
}

ProcessResult supervise(const Command& command, const Pipe& output) {
  Group group;
  if (const int failure = group.start(command.arguments, output.writer()); failure != 0) {
    return {.end = End::not_started, .output = std::strerror(failure)};
  }
  ProcessResult result{.end = End::timed_out};
  const auto start = std::chrono::steady_clock::now();
  while (std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() < command.seconds) {
    read_some(output.reader(), kPollMilliseconds, result.output);
    if (command.stop.stop_requested()) {
      result.end = End::stopped;
      break;
    }
    if (const std::optional<int> status = group.status()) {
      result.end = WIFEXITED(*status) ? End::exited : End::crashed;
      result.code = WIFEXITED(*status) ? WEXITSTATUS(*status) : WTERMSIG(*status);
      break;
    }
  }
  return result;
}

}  // namespace

ProcessResult run_process(const Command& command) {
  if (command.arguments.empty()) fail_internal("a command needs a program");
  const Pipe output;
  ProcessResult result = supervise(command, output);
  // A pipe holds at most 1 MB; the bound is for a writer that left the group.
  for (int reads = 0; reads < 64 && read_some(output.reader(), 0, result.output); ++reads) {
  }
  return result;
}

}  // namespace octile::platform

#endif
