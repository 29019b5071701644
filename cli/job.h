#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "octile/control.h"
#include "octile/inputs.h"
#include "octile/option_table.h"
#include "octile/run_files.h"
#include "parse.h"
#include "progress.h"

namespace octile::cli {

/// One run of a subcommand: what it was given, and its way to the terminal.
class Job {
 public:
  Job(const Subcommand& subcommand, Arguments arguments);

  /// Parameters go by their full names, such as "MODEL" or "--dry-run". What was not given is empty.
  bool has(std::string_view name) const { return arguments_.contains(name); }
  bool is_on(std::string_view name) const;
  std::vector<std::string> words(std::string_view name) const;
  std::string word(std::string_view name) const;
  std::filesystem::path path(std::string_view name) const;
  std::vector<std::filesystem::path> paths(std::string_view name) const;

  bool names_folder(std::string_view name) const;
  /// Throws if one of those flags was given for a folder that holds several models.
  void require_one_model(std::string_view name, std::initializer_list<std::string_view> flags) const;

  /// These three come from the flags, and else from the config file.
  const Options& options() const { return config_.options; }
  Data data() const { return config_.data; }
  const std::filesystem::path& output() const { return config_.output; }

  /// Shows progress and warnings, and stops on Ctrl-C.
  const Control& control() const { return control_; }
  /// Add each output to this before the work. The models, config file and data are in it, and the library adds the
  /// rest.
  RunFiles& files() const { return *control_.files; }
  /// Call it before writing files: from then on Ctrl-C waits for the work to end, so that no partial file is left.
  void begin_writing() const;

  bool wants_json() const { return is_on("--json"); }
  /// Prints what was asked for, through the `to_text` or `to_json` of its type.
  template <typename Answer>
  void answer(const Answer& answer) const {
    print_answer(wants_json() ? to_json(answer) : to_text(answer));
  }
  /// Prints the account of a job whose result is a file. --quiet drops the text, but not the JSON.
  void summarise(std::string_view text, std::string_view json) const;

 private:
  void print_answer(std::string_view answer) const;

  Arguments arguments_;
  Config config_;
  ProgressDisplay display_;
  Control control_;
};

}  // namespace octile::cli
