#include "mailbox.h"

#include <chrono>
#include <utility>

#include "octile/error.h"

namespace octile::python {

void Mailbox::ask(const std::function<void()>& task) {
  const std::lock_guard turn(one_asker_);
  std::unique_lock lock(mutex_);
  if (!is_open_) throw Error(ErrorKind::internal, "a Python callback was used after its call had returned");
  mail_.task = &task;
  answer_ = Answer::pending;
  changed_.notify_all();
  changed_.wait(lock, [this] { return answer_ != Answer::pending; });
  if (answer_ == Answer::failed) throw Error(ErrorKind::interrupted, "interrupted");
}

void Mailbox::post_progress(const Progress& progress) {
  const std::lock_guard lock(mutex_);
  // Only a stage's latest state matters.
  if (!mail_.progress.empty() && !mail_.progress.back().finished) mail_.progress.pop_back();
  mail_.progress.push_back(progress);
}

void Mailbox::post_warning(const std::string& warning) {
  const std::lock_guard lock(mutex_);
  mail_.warnings.push_back(warning);
  changed_.notify_all();
}

void Mailbox::post_finished() {
  const std::lock_guard lock(mutex_);
  mail_.finished = true;
  is_open_ = false;
  changed_.notify_all();
}

void Mailbox::open() {
  const std::lock_guard lock(mutex_);
  is_open_ = true;
}

Mailbox::Mail Mailbox::collect() {
  std::unique_lock lock(mutex_);
  changed_.wait_for(lock, std::chrono::milliseconds(50),
                    [this] { return mail_.task != nullptr || mail_.finished || !mail_.warnings.empty(); });
  return std::exchange(mail_, {});
}

void Mailbox::answer(bool succeeded) {
  const std::lock_guard lock(mutex_);
  answer_ = succeeded ? Answer::succeeded : Answer::failed;
  changed_.notify_all();
}

}  // namespace octile::python
