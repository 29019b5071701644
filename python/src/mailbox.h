#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <string>
#include <vector>

#include "octile/control.h"

namespace octile::python {

/// Carries what the working threads want from Python to the calling thread.
class Mailbox {
 public:
  struct Mail {
    std::vector<Progress> progress;
    std::vector<std::string> warnings;
    const std::function<void()>* task = nullptr;  ///< its asker waits for `answer`
    bool finished = false;
  };

  /// Has the calling thread run `task`, and waits. Throws ErrorKind::interrupted if that failed or was declined.
  void ask(const std::function<void()>& task);
  void post_progress(const Progress& progress);
  void post_warning(const std::string& warning);
  void post_finished();

  void open();
  /// Waits for a task, a warning or the end, but no longer than Ctrl-C should.
  Mail collect();
  void answer(bool succeeded);

 private:
  enum class Answer { pending, succeeded, failed };

  std::mutex one_asker_;
  std::mutex mutex_;
  std::condition_variable changed_;
  Mail mail_;
  Answer answer_ = Answer::pending;
  bool is_open_ = false;
};

}  // namespace octile::python
