#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <stop_token>
#include <string>

namespace octile {

class RunFiles;

struct Progress {
  std::string stage;  ///< such as "Calibrating"
  std::string unit;   ///< such as "sample"
  std::size_t done = 0;
  std::size_t total = 0;  ///< 0 when unknown
  bool finished = false;  ///< the stage's last report
};

struct StageTime {
  std::string stage;
  double seconds = 0;
};

/// Watches and stops a call. Callbacks come from any thread, one at a time, and must not throw.
struct Control {
  std::stop_token stop;
  std::function<void(const Progress&)> on_progress;
  std::function<void(const std::string&)> on_warning;
  std::shared_ptr<RunFiles> files;  ///< the files of this run, if the caller keeps the record; see run_files.h
};

}  // namespace octile
