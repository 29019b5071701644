#pragma once

// The record of what a call reads and writes, which keeps an output from replacing an input.

#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "octile/export.h"

namespace octile {

class FileWatch;
struct Data;
struct Options;
struct SavedPlan;
struct TableOutput;

/// Files are compared by identity, so links and other spellings of a path count as the same file. Whichever of two
/// colliding files is added second throws an input error. Safe to use from many threads.
///
/// A call adds its own inputs as it opens them. To have it refuse an output before the work, add the output here and
/// pass the record in `Control::files`. Use one record for one run.
class OCTILE_API RunFiles {
 public:
  using Path = std::filesystem::path;

  /// The roles of the inputs that may be replaced on purpose.
  static constexpr const char* kModel = "the model itself";
  static constexpr const char* kModelData = "the model's external data";
  static constexpr const char* kPlan = "part of the plan";

  RunFiles();
  RunFiles(const RunFiles&) = delete;
  RunFiles& operator=(const RunFiles&) = delete;
  ~RunFiles();

  /// `role` is what messages call the file, such as "the config file". An empty path is ignored.
  void add_input(const std::string& role, const Path& path);
  /// The files that `path` stands for. `list` may be slow, so it is called only once some output is found to exist.
  void add_inputs(const std::string& role, const Path& path, std::function<std::vector<Path>(const Path&)> list);

  /// A file that the run will write. `option` is what named it. Also throws if it cannot be written.
  void add_output(const std::string& option, const Path& path);
  /// A file that the run might write or delete. Adding it again under the same option does nothing.
  void add_possible_output(const std::string& option, const Path& path);

  /// As they were added: a folder is one entry.
  std::vector<Path> inputs() const;
  /// The role of the input at `path`, or nothing if it is none.
  std::string role_of(const Path& path) const;
  /// Throws if `path` is one of the inputs, and records nothing.
  void check_not_input(const std::string& option, const Path& path) const;

  /// Throws if a file of a model was written, replaced or removed since the call opened it.
  void require_unchanged() const;
  void watch(std::shared_ptr<const FileWatch> file);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// A path as a user typed it: a leading "~" stands for the home folder.
OCTILE_API std::filesystem::path typed_path(const std::filesystem::path& path);

/// Adds every sample of `data` as an input.
OCTILE_API void add_data(RunFiles& files, const Data& data);
/// Adds the files that `options` name: the checkpoint as a possible output, and the rest as inputs.
OCTILE_API void add_options(RunFiles& files, const Options& options);

/// Adds the files that saving a result at `path` writes. Also throws if the target cannot be saved under that name.
OCTILE_API void add_result_output(RunFiles& files, const std::filesystem::path& path, const Options& options);
OCTILE_API void add_result_output(RunFiles& files, const std::filesystem::path& path, const SavedPlan& plan);
/// Adds the two files that `save_plan` writes.
OCTILE_API void add_plan_output(RunFiles& files, const std::filesystem::path& path);
/// Adds the files that `save_table` writes. Also throws if its format or header is wrong.
OCTILE_API void add_table_output(RunFiles& files, const TableOutput& output);

}  // namespace octile
