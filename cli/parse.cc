// The only file that sees CLI11, which is slow to compile.

#include "parse.h"

#include <CLI/CLI.hpp>
#include <algorithm>

#include "octile/error.h"

namespace octile::cli {
namespace {

[[noreturn]] void fail_usage(const Subcommand& subcommand, const std::string& message) {
  throw Error(ErrorKind::input, message + "; see 'octile " + std::string(subcommand.name) + " --help'");
}

CLI::Option* declare(CLI::App& app, const Parameter& parameter) {
  const std::string names = parameter.letter.empty() ? parameter.name : parameter.letter + "," + parameter.name;
  CLI::Option* option = parameter.syntax.empty() ? app.add_flag(names) : app.add_option(names)->expected(1);
  return option->allow_extra_args(false)->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
}

[[noreturn]] void fail_unknown(const Subcommand& subcommand, std::span<const Parameter> parameters,
                               const std::string& word) {
  const std::string flag = word.substr(0, word.find('='));
  if (std::ranges::count(option_table(), flag, &OptionInfo::flag) > 0) {
    fail_usage(subcommand, flag + " has no effect on '" + std::string(subcommand.name) + "'");
  }
  std::vector<std::string> known;
  for (const Parameter& parameter : parameters) {
    if (!parameter.is_positional()) known.push_back(parameter.name);
  }
  const std::string meant = likely_meant(flag, known);
  if (meant.empty()) fail_usage(subcommand, "there is no option " + flag);
  throw Error(ErrorKind::input, "there is no option " + flag + "; did you mean " + meant + "?");
}

/// Positional arguments are dealt out here, since CLI11 would split a name like "[a,b]".
void add_positionals(Arguments& arguments, const Subcommand& subcommand, std::span<const Parameter> parameters,
                     const std::vector<std::string>& leftovers) {
  std::vector<std::string> words;
  bool flags_are_over = false;
  for (const std::string& word : leftovers) {
    if (!flags_are_over && word == "--") {
      flags_are_over = true;
    } else if (!flags_are_over && word.size() > 1 && word.front() == '-') {
      fail_unknown(subcommand, parameters, word);
    } else {
      words.push_back(word);
    }
  }
  auto next = words.begin();
  for (const Parameter& parameter : parameters) {
    if (!parameter.is_positional()) continue;
    if (next == words.end()) fail_usage(subcommand, parameter.name + " is missing");
    const auto end = parameter.repeats ? words.end() : next + 1;
    arguments[parameter.name].assign(next, end);
    next = end;
  }
  if (next != words.end()) {
    fail_usage(subcommand, "did not expect '" + *next + "': each flag takes one value, and a pattern needs quotes");
  }
}

/// CLI11 would take the next flag as the value of one that lacks its own.
void check_values(const Subcommand& subcommand, std::span<const Parameter> parameters, const Parameter& parameter,
                  const std::vector<std::string>& values) {
  for (const std::string& value : values) {
    if (value.empty() || (value.starts_with("--") && std::ranges::count(parameters, value, &Parameter::name) > 0)) {
      fail_usage(subcommand, parameter.name + " needs a value");
    }
  }
  if (!parameter.repeats && std::ranges::adjacent_find(values, std::not_equal_to()) != values.end()) {
    fail_usage(subcommand, parameter.name + " is given twice, with different values");
  }
}

}  // namespace

Arguments parse(const Subcommand& subcommand, std::span<const std::string> words) {
  const std::vector<Parameter> parameters = all_parameters(subcommand);
  CLI::App app;
  app.set_help_flag();
  app.allow_extras()->allow_windows_style_options(false);
  std::vector<std::pair<const Parameter*, const CLI::Option*>> flags;
  for (const Parameter& parameter : parameters) {
    if (!parameter.is_positional()) flags.emplace_back(&parameter, declare(app, parameter));
  }
  try {
    app.parse(std::vector<std::string>(words.rbegin(), words.rend()));
  } catch (const CLI::ArgumentMismatch&) {
    fail_usage(subcommand, words.back() + " needs a value");
  } catch (const CLI::ParseError& error) {
    fail_usage(subcommand, error.what());
  }
  if (app.count("--help") > 0) return {{"--help", {"true"}}};

  Arguments arguments;
  for (const auto& [parameter, option] : flags) {
    if (option->count() > 0) check_values(subcommand, parameters, *parameter, option->results());
  }
  add_positionals(arguments, subcommand, parameters, app.remaining());
  for (const auto& [parameter, option] : flags) {
    if (option->count() > 0) {
      arguments[parameter->name] = option->results();
    } else if (parameter->required) {
      fail_usage(subcommand, parameter->name + " is missing");
    }
  }
  return arguments;
}

}  // namespace octile::cli
