#include "help.h"

#include <algorithm>

#include "console.h"

namespace octile::cli {
namespace {

std::size_t page_width() {
  const int columns = console::terminal_width(console::Stream::out);
  return static_cast<std::size_t>(columns == 0 ? 100 : std::clamp(columns - 1, 60, 120));
}

/// A term, and its explanation wrapped in a second column.
std::string entry(std::string_view term, std::string_view explanation, std::size_t indent) {
  const std::size_t width = page_width();
  std::string result;
  std::string line = "  " + std::string(term);
  const auto end_line = [&] {
    result += line + '\n';
    line.clear();
  };
  if (line.size() + 2 > indent) end_line();
  while (!explanation.empty()) {
    const std::string_view word = explanation.substr(0, explanation.find(' '));
    explanation.remove_prefix(std::min(word.size() + 1, explanation.size()));
    if (line.size() > indent && line.size() + 1 + word.size() > width) end_line();
    line.resize(std::max(indent, line.size() + 1), ' ');
    line += word;
  }
  end_line();
  return result;
}

std::string term_of(const Parameter& parameter) {
  std::string term = parameter.letter.empty() ? parameter.name : parameter.letter + ", " + parameter.name;
  if (!parameter.syntax.empty()) term += " " + parameter.syntax;
  return parameter.repeats ? term + " ..." : term;
}

}  // namespace

std::string program_help(std::span<const Subcommand> subcommands) {
  constexpr std::size_t kIndent = 14;
  std::string help =
      "octile turns a float ONNX model into a smaller, faster integer one, and checks the result.\n\n"
      "Usage: octile COMMAND [options]\n\nCommands:\n";
  for (const Subcommand& subcommand : subcommands) help += entry(subcommand.name, subcommand.summary, kIndent);
  help += "\nExamples:\n";
  for (const Subcommand& subcommand : subcommands) help += "  octile " + std::string(subcommand.example) + '\n';
  return help +
         "\n'octile COMMAND --help' lists a command's options, and 'octile --version' prints the version.\n\n"
         "Exit codes: 0 done, 2 bad usage or input, 3 a limit or a requested quality cannot be met,\n"
         "130 interrupted, 1 a fault of octile's.\n";
}

std::string subcommand_help(const Subcommand& subcommand) {
  constexpr std::size_t kIndent = 31;
  std::string usage = "Usage: octile " + std::string(subcommand.name);
  std::string entries;
  std::string_view group;
  bool any_repeats = false;
  for (const Parameter& parameter : all_parameters(subcommand)) {
    if (parameter.is_positional()) usage += " " + term_of(parameter);
    if (parameter.required) usage += " " + parameter.name + " " + parameter.syntax;
    const std::string_view heading = parameter.is_positional() ? "Arguments" : parameter.group;
    if (heading != group) entries += "\n" + std::string(heading) + ":\n";
    group = heading;
    entries += entry(term_of(parameter), parameter.help, kIndent);
    any_repeats |= parameter.repeats && !parameter.is_positional();
  }
  return std::string(subcommand.summary) + "\n\n" + usage + " [options]\n       octile " +
         std::string(subcommand.example) + '\n' + entries +
         (any_repeats ? "\nA flag marked ... may be repeated, with one value each time.\n" : "");
}

}  // namespace octile::cli
