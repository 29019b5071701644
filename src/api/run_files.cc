// Which files the data and the options stand for, and the checks of single outputs that are built on the record.

#include "octile/run_files.h"

#include <algorithm>

#include "base/home.h"
#include "base/scratch.h"
#include "base/text.h"
#include "data/record.h"
#include "io/onnx.h"
#include "octile/error.h"
#include "octile/html.h"
#include "octile/plan_file.h"
#include "octile/statistics.h"
#include "targets/target.h"

namespace octile {
namespace {

/// A folder of labels holds images, or a text file for each sample.
std::vector<std::filesystem::path> files_in_label_folder(const std::filesystem::path& labels) {
  std::error_code failure;
  if (!std::filesystem::is_directory(labels, failure)) return {};
  std::vector<std::filesystem::path> files = sample_files(labels);
  for (std::filesystem::recursive_directory_iterator next(labels, failure), end; !failure && next != end;
       next.increment(failure)) {
    if (lower_case(utf8(next->path().extension())) == ".txt") files.push_back(next->path());
  }
  return files;
}

/// Finding a model's external data takes reading it, so that waits until some output exists.
void add_unread_model(RunFiles& files, const ModelSource& model) {
  files.add_input(RunFiles::kModel, model.path);
  files.add_inputs(RunFiles::kModelData, model.path, [](const std::filesystem::path& path) {
    Monitor monitor;
    try {
      read_onnx(path, monitor);
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the run reports it, and the files so far are recorded
    }
    return monitor.files()->inputs();
  });
}

void check_one_output(const std::string& option, const std::filesystem::path& path,
                      std::span<const std::filesystem::path> others) {
  RunFiles files;
  for (const std::filesystem::path& other : others) files.add_input("one of its other files", other);
  files.add_output(option, path);
}

}  // namespace

std::filesystem::path typed_path(const std::filesystem::path& path) { return expand_home(path); }

void add_data(RunFiles& files, const Data& data) { record_samples(data.path, files); }

void add_options(RunFiles& files, const Options& options) {
  if (std::ranges::count(builtin_targets(), options.target) == 0) {
    files.add_input("the target file", path_from_utf8(options.target));
  }
  for (const std::filesystem::path& file : options.stats) files.add_input("a statistics file", file);
  for (const std::filesystem::path& file : options.op_library) files.add_input("an operator library", file);
  files.add_input("the table of ranges", options.ranges);
  files.add_input("the interpreter for nncase", options.nncase_python);
  files.add_inputs("part of the labels", options.labels, files_in_label_folder);
  files.add_possible_output("--checkpoint", options.checkpoint);
  clear_temporary_litter();  // every run comes by here, whether or not it makes a temporary folder
}

void check_output(const std::filesystem::path& path, const ModelSource& model, const Options& options) {
  RunFiles files;
  add_unread_model(files, model);
  add_options(files, options);
  add_result_output(files, path, options);
}

void check_output(const std::filesystem::path& path, const ModelSource& model, const SavedPlan& plan) {
  RunFiles files;
  add_unread_model(files, model);
  add_result_output(files, path, plan);
}

void check_side_output(std::string_view option, const std::filesystem::path& path,
                       std::span<const std::filesystem::path> others) {
  check_one_output(std::string(option), path, others);
  // The others may be outputs that do not exist yet.
  for (const std::filesystem::path& other : others) {
    RunFiles files;
    files.add_possible_output("this run", other);
    files.add_possible_output(std::string(option), path);
  }
}

void check_writable(const std::filesystem::path& path, std::span<const std::filesystem::path> inputs) {
  check_one_output("the output", path, inputs);
}

}  // namespace octile
