#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "octile/option_table.h"

namespace octile::cli {

class Job;

/// One argument of a subcommand.
struct Parameter {
  std::string name;    ///< "--flag", or "MODEL" for a positional argument, which is always required
  std::string syntax;  ///< of a flag's value, such as "FILE"; empty for a switch
  std::string help;
  std::string letter;  ///< a short form, such as "-o"
  bool repeats = false;
  bool required = false;
  std::string_view group = "Options";

  bool is_positional() const { return !name.starts_with('-'); }
};

/// --data, which `Job::data` reads.
Parameter data_parameter();
/// -o and --output, which `Job::output` reads.
Parameter output_parameter(std::string help);

struct Subcommand {
  std::string_view name;
  std::string_view summary;  ///< one short sentence
  std::string_view example;  ///< the words after "octile"
  int rank = 100;            ///< its place in the help
  /// Adds --config and the options of the table that apply to this command.
  std::optional<Command> options;
  /// Its own. Every subcommand also has --json, --quiet and --help.
  std::vector<Parameter> parameters;
  void (*run)(Job& job) = nullptr;
};

/// A constant of this type adds a subcommand to the program.
struct Registration {
  explicit Registration(Subcommand (*describe)()) noexcept;
};

/// By rank.
std::vector<Subcommand> subcommands();

/// Its own parameters, the common ones, then the table's.
std::vector<Parameter> all_parameters(const Subcommand& subcommand);

}  // namespace octile::cli
