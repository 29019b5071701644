#include "api/provider.h"

#include <atomic>

#include "base/fail.h"
#include "base/text.h"
#include "octile/statistics.h"
#include "runtime/session.h"

namespace octile {
namespace {

constexpr std::string_view kCpu = "CPUExecutionProvider";

std::atomic<bool> runtime_is_shared = false;

/// Empty if ONNX Runtime lacks it.
std::string full_name(const std::string& asked) {
  const std::string wanted = lower_case(asked);
  for (const std::string& name : available_providers()) {
    if (lower_case(name) == wanted || lower_case(name) == wanted + "executionprovider") return name;
  }
  return "";
}

}  // namespace

void set_runtime_is_shared(bool shared) { runtime_is_shared = shared; }

bool is_accelerator(const std::string& provider) {
  const std::string name = full_name(provider);
  return !name.empty() && name != kCpu;
}

std::string usable_provider(const std::string& asked, Monitor& monitor) {
  if (asked.empty()) return "";
  std::string name = full_name(asked);
  if (name == kCpu) return "";
  if (name.empty()) {
    monitor.warn(text("ONNX Runtime {} has no provider '{}', so calibration runs on the CPU. It has {}",
                      onnxruntime_version(), asked, joined(available_providers())));
  } else if (runtime_is_shared) {
    fail_input(
        "the provider '{}' cannot share a process with Python's ONNX Runtime. Give it to octile.calibrate(), which "
        "starts a process of its own, and pass the result here as stats",
        asked);
  }
  return name;
}

}  // namespace octile
