#include "api/result.h"

#include "backends/openvino/runner.h"
#include "base/fail.h"
#include "base/files.h"
#include "base/text.h"
#include "io/onnx.h"

namespace octile {
namespace {

enum class FileKind { onnx, openvino_ir, kmodel };

FileKind kind_of(const std::filesystem::path& path, const Target& target) {
  const std::string ending = lower_case(utf8(path.extension()));
  const FileKind kind = ending == ".xml"      ? FileKind::openvino_ir
                        : ending == ".kmodel" ? FileKind::kmodel
                                              : FileKind::onnx;
  if (kind == FileKind::openvino_ir && target.runtime.file_ending != ending) {
    fail_input("'{}' would be OpenVINO IR, but the target is '{}'. Add --target openvino, or end the name in .onnx",
               utf8(path), target.name);
  }
  if (kind == FileKind::kmodel && !target.runtime.compiles) {
    fail_input("'{}' would be a kmodel, but the target is '{}'. Add --target k210 or k230, or end the name in .onnx",
               utf8(path), target.name);
  }
  if (kind != FileKind::kmodel && target.runtime.compiles) {
    fail_input("the target '{}' makes a kmodel, and '{}' is not named so. End the name in .kmodel", target.name,
               utf8(path));
  }
  return kind;
}

}  // namespace

const Report& Result::report() const { return state_->report; }

const Plan& Result::plan() const { return state_->plan; }

void Result::save(const std::filesystem::path& path, const Control& control) const {
  Monitor monitor(control);
  switch (kind_of(path, state_->target)) {
    case FileKind::onnx:
      return write_onnx(state_->quantized, path, monitor);
    case FileKind::openvino_ir:
      return write_openvino_ir(state_->quantized, path, monitor);
    case FileKind::kmodel:
      return write_file(path, state_->kmodel);
  }
}

std::string Result::bytes() const { return state_->kmodel.empty() ? serialise(state_->quantized) : state_->kmodel; }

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
  if (kind_of(path, target_for(options)) == FileKind::openvino_ir) check_openvino_ir_writer(monitor);
  const AtomicFile trial(path);
}

std::string_view version() { return OCTILE_VERSION; }

}  // namespace octile
