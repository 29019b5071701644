#include "api/result.h"

#include <algorithm>

#include "base/text.h"
#include "base/text_file.h"
#include "io/mapped_weights.h"
#include "io/onnx.h"

namespace octile {
namespace {

/// Saving under the float model's own name replaces that model on purpose, external data included.
void require_inputs_spared(const ResultState& result, const std::filesystem::path& path) {
  const RunFiles& files = *result.sources.files;
  const bool in_place = files.role_of(path) == RunFiles::kModel;
  for (const std::filesystem::path& file : backend_for(result.target).files_of(path)) {
    const std::string role = files.role_of(file);
    if (role.empty() || (in_place && (file == path || role == RunFiles::kModelData))) continue;
    const bool is_written = file == path || runtime_of_file(path) != nullptr || needs_data_file(result.artifact.graph);
    if (is_written) files.check_not_input("the output", file);
  }
}

}  // namespace

ResultSources sources_of(const Options& options, const Monitor& monitor) {
  if (std::ranges::count(builtin_targets(), options.target) > 0) return {monitor.files()};
  return {monitor.files(), read_bytes(path_from_utf8(options.target), "the target file")};
}

Result::Result(const std::shared_ptr<ResultState>& state) : state_(state) {
  detach_weights(state->artifact.graph);
  state->sources.files->require_unchanged();
}

const RunFiles& Result::files() const { return *state_->sources.files; }

const Report& Result::report() const { return state_->report; }

const Plan& Result::plan() const { return state_->plan; }

void Result::save(const std::filesystem::path& path, const Control& control) const {
  Monitor monitor(control);
  check_file_kind(path, state_->target);
  require_inputs_spared(*state_, path);
  require_unchanged(state_->artifact.graph);  // in case there was no room to detach it
  backend_for(state_->target).save(state_->artifact, path, monitor);
}

std::string Result::bytes() const {
  const Artifact& artifact = state_->artifact;
  return artifact.compiled ? artifact.compiled->bytes() : serialise(artifact.graph);
}

void add_result_output(RunFiles& files, const std::filesystem::path& path, const Options& options) {
  files.add_output("-o", path);
  const Target target = target_for(options);
  check_file_kind(path, target);
  for (const std::filesystem::path& file : backend_for(target).files_of(path)) files.add_possible_output("-o", file);
  Monitor monitor;
  backend_for(target).check_output(path, monitor);
}

std::string_view version() { return OCTILE_VERSION; }

}  // namespace octile
