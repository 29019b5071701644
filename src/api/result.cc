#include "api/result.h"

#include "base/fail.h"
#include "base/files.h"
#include "base/text.h"
#include "io/onnx.h"

namespace octile {

const Report& Result::report() const { return state_->report; }

const Plan& Result::plan() const { return state_->plan; }

void Result::save(const std::filesystem::path& path, const Control& control) const {
  Monitor monitor(control);
  check_file_kind(path, state_->target);
  backend_for(state_->target).save(state_->artifact, path, monitor);
}

std::string Result::bytes() const {
  const Artifact& artifact = state_->artifact;
  return artifact.compiled ? artifact.compiled->bytes() : serialise(artifact.graph);
}

void check_output(const std::filesystem::path& path, const ModelSource& model, const Options& options) {
  std::error_code absent;
  if (std::filesystem::is_directory(path, absent)) fail_input("'{}' is a folder. Name the file to write", utf8(path));
  if (std::filesystem::exists(path, absent) && !std::filesystem::is_regular_file(path, absent)) {
    fail_input("'{}' is not a regular file, and would be replaced by one. Name another", utf8(path));
  }
  if (std::filesystem::equivalent(path, model.path, absent)) {
    fail_input("'{}' is the float model itself, which would be lost. Name another file", utf8(path));
  }
  Monitor monitor;
  const Target target = target_for(options);
  check_file_kind(path, target);
  backend_for(target).check_output(path, monitor);
  const AtomicFile trial(path);
}

std::string_view version() { return OCTILE_VERSION; }

}  // namespace octile
