#include "job.h"

#include <algorithm>

#include "interrupt.h"
#include "octile/error.h"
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

}  // namespace

Job::Job(const Subcommand& subcommand, Arguments arguments) : arguments_(std::move(arguments)) {
  control_.stop = stop_on_interrupt(wants_json());
  control_.on_warning = [this](const std::string& message) { display_.warn(message); };
  if (!is_on("--quiet")) control_.on_progress = [this](const Progress& progress) { display_.update(progress); };

  if (has("--config")) config_ = read_config(path("--config"));
  check_config_key(subcommand, "data", config_.data);
  check_config_key(subcommand, "output", config_.output);
  if (has("--data")) config_.data = path("--data");
  if (has("--output")) config_.output = path("--output");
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

std::filesystem::path Job::path(std::string_view name) const { return path_from_utf8(word(name)); }

std::vector<std::filesystem::path> Job::paths(std::string_view name) const {
  std::vector<std::filesystem::path> result;
  for (const std::string& each : words(name)) result.push_back(path_from_utf8(each));
  return result;
}

void Job::begin_writing() const {
  wait_for_work_on_interrupt();
  if (control_.stop.stop_requested()) throw Error(ErrorKind::interrupted, "interrupted");
}

void Job::summarise(std::string_view text, std::string_view json) const {
  if (wants_json()) {
    print(json);
  } else if (!is_on("--quiet")) {
    print(text);
  }
}

void Job::print_answer(std::string_view answer) { print(answer); }

}  // namespace octile::cli
