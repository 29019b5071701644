#include "octile/run_files.h"

#include <algorithm>
#include <mutex>
#include <optional>

#include "base/fail.h"
#include "base/file_watch.h"
#include "base/files.h"
#include "base/text.h"

namespace octile {
namespace {

using Identity = std::optional<platform::FileIdentity>;

Identity identity_of(const std::filesystem::path& path) {
  const std::optional<platform::FileStamp> stamp = platform::stamp_of(path);
  return stamp ? Identity(stamp->identity) : std::nullopt;
}

}  // namespace

/// A path that the run reads. It may stand for many files, as a folder of samples does.
struct RecordedInput {
  bool include(const platform::FileIdentity& file) {
    if (identity_of(path) == file) return true;
    if (list) {
      for (std::filesystem::path& each : list(path)) members.emplace_back(identity_of(each), std::move(each));
      list = nullptr;
    }
    // The number of a deleted file is soon given to another, so a match is looked at again.
    return std::ranges::any_of(
        members, [&](const auto& member) { return member.first == file && identity_of(member.second) == file; });
  }

  std::string role;
  std::filesystem::path path;
  std::function<std::vector<std::filesystem::path>(const std::filesystem::path&)> list;
  std::vector<std::pair<Identity, std::filesystem::path>> members;
};

struct RecordedOutput {
  std::string option;
  std::filesystem::path typed, destination;
};

namespace {

void require_apart(RecordedInput& input, const RecordedOutput& output, const Identity& existing) {
  if (!existing || !input.include(*existing)) return;
  fail_input("{}: '{}' is an input of this run, {}, and would be lost. Name another file", output.option,
             utf8(output.typed), input.role);
}

}  // namespace

struct RunFiles::State {
  void require_no_input_at(const RecordedOutput& output) {
    const Identity existing = identity_of(output.destination);
    for (RecordedInput& input : inputs) require_apart(input, output, existing);
  }

  std::mutex mutex;
  std::vector<RecordedInput> inputs;
  std::vector<RecordedOutput> outputs;
  std::vector<std::shared_ptr<const FileWatch>> watched;
};

RunFiles::RunFiles() : state_(std::make_unique<State>()) {}

RunFiles::~RunFiles() = default;

void RunFiles::add_input(const std::string& role, const Path& path) { add_inputs(role, path, nullptr); }

void RunFiles::add_inputs(const std::string& role, const Path& path,
                          std::function<std::vector<Path>(const Path&)> list) {
  if (path.empty()) return;
  // The working folder may change before a result is saved.
  RecordedInput input{role, platform::full_path(path), std::move(list)};
  const std::lock_guard lock(state_->mutex);
  const auto is_same = [&](const RecordedInput& other) { return other.role == role && other.path == input.path; };
  if (input.list && std::ranges::any_of(state_->inputs, is_same)) return;  // so that a folder is listed once
  for (const RecordedOutput& output : state_->outputs) require_apart(input, output, identity_of(output.destination));
  state_->inputs.push_back(std::move(input));
}

void RunFiles::add_output(const std::string& option, const Path& path) {
  if (path.empty()) fail_input("{} needs the name of a file", option);
  std::error_code absent;
  if (std::filesystem::is_directory(path, absent)) {
    fail_input("{}: '{}' is a folder, not a regular file. Name the file to write", option, utf8(path));
  }
  if (std::filesystem::exists(path, absent) && !std::filesystem::is_regular_file(path, absent)) {
    fail_input("{}: '{}' is not a regular file, and would be replaced by one. Name another", option, utf8(path));
  }
  add_possible_output(option, path);
  const AtomicFile trial(path);
}

void RunFiles::add_possible_output(const std::string& option, const Path& path) {
  if (path.empty()) return;
  RecordedOutput output{option, path, destination_of(path)};
  const Identity existing = identity_of(output.destination);
  const std::lock_guard lock(state_->mutex);
  for (const RecordedOutput& other : state_->outputs) {
    if (other.option == option && other.typed == path) return;
    if (lead_to_one_file(other.destination, output.destination) ||
        (existing && identity_of(other.destination) == existing)) {
      fail_input("{} names the output file '{}', which {} also writes, so one would be lost. Name another file", option,
                 utf8(path), other.option);
    }
  }
  state_->require_no_input_at(output);
  state_->outputs.push_back(std::move(output));
}

std::vector<RunFiles::Path> RunFiles::inputs() const {
  const std::lock_guard lock(state_->mutex);
  std::vector<Path> paths;
  for (const RecordedInput& input : state_->inputs) paths.push_back(input.path);
  return paths;
}

std::string RunFiles::role_of(const Path& path) const {
  const Identity existing = identity_of(path);
  const std::lock_guard lock(state_->mutex);
  for (RecordedInput& input : state_->inputs) {
    if (existing && input.include(*existing)) return input.role;
  }
  return "";
}

void RunFiles::check_not_input(const std::string& option, const Path& path) const {
  const std::lock_guard lock(state_->mutex);
  state_->require_no_input_at({option, path, path});
}

void RunFiles::watch(std::shared_ptr<const FileWatch> file) {
  const std::lock_guard lock(state_->mutex);
  state_->watched.push_back(std::move(file));
}

void RunFiles::require_unchanged() const {
  const std::lock_guard lock(state_->mutex);
  for (const auto& file : state_->watched) file->require_unchanged("the model");
}

}  // namespace octile
