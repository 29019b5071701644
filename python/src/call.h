#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <type_traits>

#include "binding.h"
#include "files.h"
#include "octile/control.h"
#include "octile/inputs.h"
#include "octile/options.h"

namespace octile::python {

class Mailbox;

/// One call into the library. The work runs on a thread of its own, without the GIL. The calling thread stays in
/// charge of all Python: it reads the samples, scores the metric, shows progress and warnings, and sees Ctrl-C.
/// The Python objects that it is given must outlive it, as a binding's arguments do.
class Call {
 public:
  /// `observer` is an octile._observer.Observer, or None.
  explicit Call(nb::handle observer);

  /// From octile._data.data_argument.
  Data data(nb::handle data) const;
  /// From octile._arguments.options_argument.
  Options options(nb::handle options) const;
  /// What the call has read.
  const SharedFiles& files() const { return files_; }

  /// Returns `work(control)`, which must not touch Python. An exception that Python code raised meanwhile stops the
  /// work, and is raised again here as itself.
  template <typename Work>
  auto run(Work work) const {
    using Value = std::invoke_result_t<Work, const Control&>;
    if constexpr (std::is_void_v<Value>) {
      run_and_serve(work);
    } else {
      std::optional<Value> value;
      run_and_serve([&](const Control& control) { value.emplace(work(control)); });
      return std::move(value).value();
    }
  }

 private:
  void run_and_serve(const std::function<void(const Control&)>& work) const;

  nb::handle observer_;
  std::shared_ptr<Mailbox> mailbox_;
  SharedFiles files_;
};

/// Stops the calls that daemon threads are making. Python would otherwise end those threads under the running work.
void end_running_calls();

}  // namespace octile::python
