#include "runtime/libraries.h"

#include <map>
#include <mutex>
#include <set>

#include "base/fail.h"
#include "base/platform/system.h"
#include "base/text.h"
#include "octile/quantize.h"

namespace octile {
namespace {

std::mutex folders_mutex;

std::map<std::string, std::filesystem::path, std::less<>>& folders() {
  static std::map<std::string, std::filesystem::path, std::less<>> named;
  return named;
}

const char* variable_for(std::string_view runtime) {
  if (runtime == "onnxruntime") return "OCTILE_ORT_DIR";
  if (runtime == "openvino") return "OCTILE_OPENVINO_DIR";
  fail_input("there is no runtime '{}'. Use 'onnxruntime' or 'openvino'", runtime);
}

std::filesystem::path folder_for(std::string_view runtime) {
  if (const std::string named = platform::environment(variable_for(runtime)); !named.empty()) {
    return path_from_utf8(named);
  }
  const std::lock_guard lock(folders_mutex);
  return folders()[std::string(runtime)];
}

}  // namespace

void set_runtime_folder(std::string_view runtime, const std::filesystem::path& folder) {
  variable_for(runtime);
  const std::lock_guard lock(folders_mutex);
  folders()[std::string(runtime)] = folder;
}

std::filesystem::path find_runtime_library(std::string_view runtime, std::string_view stem) {
#if defined(_WIN32)
  const std::string prefix = text("{}.", stem), ending = "dll";
#elif defined(__APPLE__)
  const std::string prefix = text("lib{}.", stem), ending = "dylib";
#else
  const std::string prefix = text("lib{}.", stem), ending = "so";
#endif
  std::set<std::filesystem::path> found;
  std::error_code absent;
  for (const auto& entry : std::filesystem::directory_iterator(folder_for(runtime), absent)) {
    const std::string name = utf8(entry.path().filename());
    if (name.starts_with(prefix) && name.find("." + ending) != std::string::npos) found.insert(entry.path());
  }
  return found.empty() ? std::filesystem::path(prefix + ending) : *found.begin();
}

}  // namespace octile
