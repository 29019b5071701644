#pragma once

// Child processes. process_posix.cc and process_windows.cc each implement all of it.

#include <cstddef>
#include <limits>
#include <stop_token>
#include <string>
#include <vector>

namespace octile::platform {

struct Command {
  std::vector<std::string> arguments;  ///< UTF-8, passed as they are; the first is the program, looked up on PATH
  double seconds = std::numeric_limits<double>::infinity();
  std::stop_token stop;
};

inline constexpr std::size_t kKeptOutputBytes = std::size_t{256} << 10;

struct ProcessResult {
  enum class End { exited, crashed, timed_out, stopped, not_started };

  End end = End::exited;
  int code = 0;        ///< the exit code, or the signal of a crash
  std::string output;  ///< the end of standard output and error together, or why the program did not start

  bool succeeded() const { return end == End::exited && code == 0; }
};

/// Runs a program with empty input and waits for it. Neither it nor what it starts outlives this call or this process.
ProcessResult run_process(const Command& command);

}  // namespace octile::platform
