#include "subcommand.h"

#include <algorithm>
#include <tuple>

namespace octile::cli {
namespace {

std::vector<Subcommand (*)()>& registry() {
  static std::vector<Subcommand (*)()> describers;
  return describers;
}

Parameter parameter_of(const OptionInfo& option) {
  std::string help(option.help);
  for (std::size_t i = 0; i < option.choices.size(); ++i) {
    help += (i == 0 ? " One of: " : " ") + std::string(option.choices[i]) + (i + 1 < option.choices.size() ? "," : ".");
  }
  if (!option.default_value.empty()) help += " Default: " + std::string(option.default_value) + ".";
  return {.name = option.flag,
          .syntax = std::string(option.syntax),
          .help = help,
          .repeats = option.kind == OptionKind::list,
          .group = option.group};
}

}  // namespace

Parameter data_parameter() {
  return {
      "--data", "PATH",
      "Samples: a folder of images, recordings or .npz files, a .npy or .npz stack, a list of such files, or text."};
}

Parameter output_parameter(std::string help) { return {"--output", "FILE", std::move(help), "-o"}; }

Registration::Registration(Subcommand (*describe)()) noexcept { registry().push_back(describe); }

std::vector<Subcommand> subcommands() {
  std::vector<Subcommand> all;
  for (const auto describe : registry()) all.push_back(describe());
  std::ranges::sort(all, {}, [](const Subcommand& each) { return std::tuple(each.rank, each.name); });
  return all;
}

std::vector<Parameter> all_parameters(const Subcommand& subcommand) {
  std::vector<Parameter> all = subcommand.parameters;
  if (subcommand.options) all.push_back({"--config", "FILE", "A JSON file of options. Flags take precedence."});
  all.push_back({"--json", "", "Print the result, or the error, as JSON."});
  all.push_back({"--quiet", "", "Show no progress and no summary. Warnings and errors still show.", "-q"});
  all.push_back({"--help", "", "Show this help.", "-h"});
  if (!subcommand.options) return all;
  for (const OptionInfo& option : option_table()) {
    if (option.applies_to(*subcommand.options) && option.kind != OptionKind::function) {
      all.push_back(parameter_of(option));
    }
  }
  return all;
}

}  // namespace octile::cli
