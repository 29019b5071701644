#include "runtime/ort.h"

#include <string>

#include "base/fail.h"
#include "base/platform/system.h"
#include "base/text.h"
#include "runtime/libraries.h"

namespace octile::ort {
namespace {

constexpr int kOldestMinorVersion = 20;

struct Library {
  const OrtApi* api = nullptr;
  std::string version;
  int minor = 0;
};

// ONNX Runtime starts its telemetry as it loads, unless this variable forbids it. Users who want it set it to 0.
constexpr const char* kNoTelemetry = "ORT_DISABLE_TELEMETRY";

Library load() {
  if (platform::environment(kNoTelemetry).empty()) platform::set_environment(kNoTelemetry, "1");
  const std::filesystem::path path = find_runtime_library("onnxruntime", "onnxruntime");
  std::string failure = "it has no OrtGetApiBase";
  void* handle = platform::load_library(path, failure);
  void* entry = handle != nullptr ? platform::find_symbol(handle, "OrtGetApiBase") : nullptr;
  if (entry == nullptr) {
    fail_input(
        "cannot load ONNX Runtime ({}). Run 'pip install onnxruntime', or set OCTILE_ORT_DIR to the folder of its "
        "shared library",
        failure);
  }
  const OrtApiBase* base = reinterpret_cast<decltype(&OrtGetApiBase)>(entry)();
  Library library{.version = base->GetVersionString()};
  library.minor = library.version.starts_with("1.") ? std::stoi(library.version.substr(2)) : ORT_API_VERSION;
  if (library.minor < kOldestMinorVersion) {
    fail_input("'{}' is ONNX Runtime {}. Install 1.{} or later", utf8(path), library.version, kOldestMinorVersion);
  }
  library.api = base->GetApi(kApiVersion);
  return library;
}

const Library& library() {
  static const Library loaded = load();
  return loaded;
}

}  // namespace

const OrtApi& api() { return *library().api; }

int minor_version() { return library().minor; }

std::string_view version() { return library().version; }

const OrtEnv* environment() {
  // Never released: sessions may outlive static destruction, as they do in Python.
  static const OrtEnv* const shared = [] {
    OrtEnv* made = nullptr;
    check(api().CreateEnv(ORT_LOGGING_LEVEL_FATAL, "octile", &made));
    if (platform::environment(kNoTelemetry) != "0") check(api().DisableTelemetryEvents(made));
    return made;
  }();
  return shared;
}

void check(OrtStatus* status, std::string_view doing) {
  if (status == nullptr) return;
  const Owned<OrtStatus> owned(status, api().ReleaseStatus);
  std::string_view message = api().GetErrorMessage(status);
  while (message.ends_with('\n')) message.remove_suffix(1);
  if (message.find("Failed to allocate memory") != std::string_view::npos ||
      message.find("bad_alloc") != std::string_view::npos) {
    fail_limit("{}: out of memory. Free some, or use smaller samples", doing);
  }
  fail_input("{}: {}", doing, message);
}

}  // namespace octile::ort
