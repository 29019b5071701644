#include "job.h"

#include <algorithm>

#include "console.h"
#include "interrupt.h"
#include "octile/error.h"
#include "octile/folder.h"
#include "printing.h"

namespace octile::cli {
namespace {

OptionValue value_of(const OptionInfo& option, const std::vector<std::string>& words) {
  if (option.kind != OptionKind::list) return OptionValue::of(words.back());
  OptionValue list{.form = OptionValue::Form::list};
  for (const std::string& word : words) list.items.push_back(OptionValue::of(word));
  return list;
}

void check_config_key(const Subcommand& subcommand, const std::string& key, const std::filesystem::path& value) {
  if (value.empty() || std::ranges::count(subcommand.parameters, "--" + key, &Parameter::name) > 0) return;
  throw Error(ErrorKind::input,
              "the config file's '" + key + "' has no effect on '" + std::string(subcommand.name) + "'; leave it out");
}

std::string without_warnings(std::string summary, const std::vector<std::string>& shown) {
  for (const std::string& warning : shown) {
    const std::string line = "\nWarning: " + warning + "\n";
    if (const std::size_t at = summary.find(line); at != std::string::npos) summary.replace(at, line.size(), "\n");
  }
  return summary;
}

}  // namespace

Job::Job(const Subcommand& subcommand, Arguments arguments) : arguments_(std::move(arguments)) {
  control_.stop = stop_on_interrupt(wants_json());
  control_.files = std::make_shared<RunFiles>();
  control_.on_warning = [this](const std::string& message) { display_.warn(message); };
  if (!is_on("--quiet")) control_.on_progress = [this](const Progress& progress) { display_.update(progress); };

  if (has("--config")) config_ = read_config(path("--config"));
  check_config_key(subcommand, "data", config_.data);
  check_config_key(subcommand, "output", config_.output);
  if (has("--data")) config_.data = path("--data");
  if (has("--output")) config_.output = path("--output");
  files().add_input("the config file", path("--config"));
  for (const char* model : {"MODEL", "FLOAT", "QUANTIZED"}) files().add_input(RunFiles::kModel, path(model));
  add_data(files(), data());
  if (!subcommand.options) return;
  for (const OptionInfo& option : option_table()) {
    if (option.applies_to(*subcommand.options) && has(option.flag)) {
      set_option(config_.options, option.flag, value_of(option, words(option.flag)));
    }
  }
}

bool Job::is_on(std::string_view name) const {
  const std::string given = word(name);
  if (given.empty() || given == "false" || given == "true") return given == "true";
  throw Error(ErrorKind::input, std::string(name) + " takes no value, but was given '" + given + "'");
}

std::vector<std::string> Job::words(std::string_view name) const {
  const auto found = arguments_.find(name);
  return found == arguments_.end() ? std::vector<std::string>() : found->second;
}

std::string Job::word(std::string_view name) const { return has(name) ? words(name).back() : ""; }

std::filesystem::path Job::path(std::string_view name) const { return typed_path(path_from_utf8(word(name))); }

std::vector<std::filesystem::path> Job::paths(std::string_view name) const {
  std::vector<std::filesystem::path> result;
  for (const std::string& each : words(name)) result.push_back(typed_path(path_from_utf8(each)));
  return result;
}

bool Job::names_folder(std::string_view name) const {
  std::error_code absent;
  return std::filesystem::is_directory(path(name), absent);
}

void Job::require_one_model(std::string_view name, std::initializer_list<std::string_view> flags) const {
  for (const std::string_view flag : flags) {
    if (!has(flag) || models_in(path(name), control_).size() == 1) continue;
    throw Error(ErrorKind::input, std::string(flag) + " is for one model, and '" + word(name) +
                                      "' holds several. Name one of their files");
  }
}

void Job::begin_writing() const {
  wait_for_work_on_interrupt();
  if (control_.stop.stop_requested()) throw Error(ErrorKind::interrupted, "interrupted");
}

void Job::summarise(std::string_view text, std::string_view json) const {
  if (wants_json() || !is_on("--quiet")) print_answer(wants_json() ? json : text);
}

void Job::print_answer(std::string_view answer) const {
  // A summary that goes to a file keeps its warnings, since the file does not have those that showed live.
  const bool shares_terminal =
      console::terminal_width(console::Stream::out) > 0 && console::terminal_width(console::Stream::error) > 0;
  print(shares_terminal && !wants_json() ? without_warnings(std::string(answer), display_.warnings()) : answer);
}

}  // namespace octile::cli
