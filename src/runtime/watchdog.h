#pragma once

// The limit on how long one run of a model may take, for any runtime.

#include <chrono>
#include <condition_variable>
#include <mutex>
#include <stop_token>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include "runtime/session.h"

namespace octile {

/// Watches all the runs of one loaded model from a thread of its own. It warns of a long run, and ends one that passes
/// the limit.
class Watchdog {
 public:
  Watchdog(const Graph& graph, const RunLimit& limit, std::stop_token stop);
  ~Watchdog();

  /// One run, watched for as long as this lives.
  class Run {
   public:
    explicit Run(const Watchdog& watchdog);
    Run(const Run&) = delete;
    Run& operator=(const Run&) = delete;
    ~Run();

    /// Fires when the time is up or the caller asks to stop. The runtime must then cancel the run.
    std::stop_token token() const { return end_.get_token(); }
    /// Throws the reason if the token has fired. `node` is where the runtime says that it was, if it says.
    void throw_if_ended(std::string_view node = "") const;

   private:
    friend class Watchdog;
    struct End {
      std::stop_source* source;
      void operator()() const { source->request_stop(); }
    };

    const Watchdog& watchdog_;
    std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
    std::stop_source end_;
    std::stop_callback<End> on_stop_;
  };

 private:
  void patrol();
  /// Such as ", probably in the Loop 'a'". Empty for a model without loops.
  std::string likely_place() const;

  std::string label_;
  std::vector<std::string> loops_;
  RunLimit limit_;
  std::stop_token stop_;
  mutable std::mutex mutex_;
  mutable std::vector<Run*> runs_;
  // Not the thread's stop token: on Windows, GCC 12's library can hang a thread that such a token has just woken.
  bool closing_ = false;
  std::condition_variable wake_;
  std::jthread thread_;  // last, so that it ends first
};

}  // namespace octile
