#include "pipeline/provider.h"

#include "base/fail.h"
#include "base/text.h"
#include "runtime/session.h"

namespace octile {

std::string usable_provider(const std::string& asked, Monitor& monitor) {
  if (asked.empty()) return "";
  const std::vector<std::string> available = available_providers();
  for (const std::string& name : available) {
    if (lower_case(name) != lower_case(asked) && lower_case(name) != lower_case(asked) + "executionprovider") continue;
    return name == "CPUExecutionProvider" ? "" : name;
  }
  monitor.warn(text("ONNX Runtime {} has no provider '{}', so calibration runs on the CPU. It has {}",
                    onnxruntime_version(), asked, joined(available)));
  return "";
}

}  // namespace octile
