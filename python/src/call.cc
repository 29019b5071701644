#include "call.h"

#include <atomic>
#include <chrono>
#include <exception>
#include <thread>

#include "convert.h"
#include "mailbox.h"
#include "octile/error.h"

namespace octile::python {
namespace {

std::atomic<int> running_calls = 0;
std::atomic<bool> python_is_exiting = false;

void deliver(const Mailbox::Mail& mail, nb::handle observer) {
  if (python_is_exiting) {
    PyErr_SetNone(PyExc_SystemExit);
    throw nb::python_error();
  }
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
  if (!observer.is_none()) {
    for (const Progress& step : mail.progress) {
      observer.attr("progress")(to_message(step.stage), to_message(step.unit), step.done, step.total, step.finished);
    }
    for (const std::string& warning : mail.warnings) observer.attr("warn")(to_message(warning));
  }
  if (mail.task != nullptr) (*mail.task)();
}

/// Until the work ends. Returns the first exception from Python, after which no more Python runs.
std::exception_ptr serve(Mailbox& mailbox, nb::handle observer, std::stop_source& stop) {
  std::exception_ptr failure;
  for (Mailbox::Mail mail; !mail.finished;) {
    {
      const nb::gil_scoped_release released;
      if (failure) stop.request_stop();
      if (mail.task != nullptr) mailbox.answer(!failure);
      mail = mailbox.collect();
    }
    try {
      if (!failure) deliver(mail, observer);
    } catch (const std::exception&) {
      failure = std::current_exception();
    }
  }
  return failure;
}

Options options_in(const std::filesystem::path& file, RunFiles& files) {
  files.add_input("the config file", file);
  Config config = read_config(file);
  if (config.data.empty() && config.output.empty()) return std::move(config.options);
  throw Error(ErrorKind::input,
              "a config file's 'data' and 'output' are for the command; in Python, pass the data and call save()");
}

}  // namespace

void end_running_calls() {
  // Bounded, since a call may be stuck in its user's iterator.
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(10);
  const nb::gil_scoped_release released;
  python_is_exiting = true;
  while (running_calls > 0 && std::chrono::steady_clock::now() < deadline) {
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  python_is_exiting = false;
}

Call::Call(nb::handle observer) : observer_(observer), mailbox_(std::make_shared<Mailbox>()) {}

Data Call::data(nb::handle data) const {
  if (data.is_none()) return {};
  if (nb::isinstance<nb::str>(data)) return to_path(data);
  const nb::handle samples = data[0];
  const nb::handle count = data[1];
  Data::Reader reader = [mailbox = mailbox_, samples] {
    std::optional<Sample> sample;
    mailbox->ask([&] {
      const nb::object next = nb::steal(PyIter_Next(samples.ptr()));
      if (PyErr_Occurred() != nullptr) throw nb::python_error();
      if (next.is_valid()) sample = to_sample(next);
    });
    return sample;
  };
  return Data(std::move(reader), count.is_none() ? std::nullopt : std::optional(nb::cast<std::size_t>(count)));
}

Options Call::options(nb::handle options) const {
  const auto given = nb::cast<nb::dict>(options);
  Options result = given.contains("config") ? options_in(to_path(given["config"]), *files_.files) : Options();
  for (const auto& [key, value] : given) {
    const std::string name = to_string(key);
    if (name == "metric" && PyCallable_Check(value.ptr()) != 0) {
      result.metric = [mailbox = mailbox_, metric = value](const std::filesystem::path& model) {
        double score = 0;
        mailbox->ask([&] { score = nb::cast<double>(metric(from_path(model))); });
        return score;
      };
    } else if (name != "config") {
      set_option(result, name, to_option_value(value));
    }
  }
  return result;
}

void Call::run_and_serve(const std::function<void(const Control&)>& work) const {
  std::stop_source stop;
  const Control control{.stop = stop.get_token(),
                        .on_progress = [mailbox = mailbox_](const Progress& step) { mailbox->post_progress(step); },
                        .on_warning = [mailbox = mailbox_](const std::string& text) { mailbox->post_warning(text); },
                        .files = files_.files};
  std::exception_ptr work_failure;
  mailbox_->open();
  std::thread worker([&] {
    try {
      work(control);
    } catch (...) {
      work_failure = std::current_exception();
    }
    mailbox_->post_finished();
  });
  ++running_calls;
  const std::exception_ptr python_failure = serve(*mailbox_, observer_, stop);
  {
    const nb::gil_scoped_release released;
    worker.join();
  }
  --running_calls;
  if (python_failure) std::rethrow_exception(python_failure);
  if (!work_failure) return;
  files_.files->require_unchanged();  // a model that is half written can cause any error, so name the real cause
  std::rethrow_exception(work_failure);
}

}  // namespace octile::python
