#include "backends/backend.h"
#include "backends/kendryte/backend.h"
#include "backends/onnxruntime/backend.h"
#include "backends/openvino/backend.h"

namespace octile {

const Backend& backend_for(const RuntimeFacts& runtime) {
  static const std::map<std::string, std::shared_ptr<const Backend>> backends = {
      {"onnxruntime", std::make_shared<OnnxRuntimeBackend>()},
      // Its WebAssembly back end is the CPU provider, compiled for the browser.
      {"web", std::make_shared<OnnxRuntimeBackend>()},
      {"openvino", std::make_shared<OpenVinoBackend>()},
      {"nncase", std::make_shared<KendryteBackend>()},
  };
  static const Backend plain;
  const auto found = backends.find(runtime.name);
  return found == backends.end() ? plain : *found->second;
}

}  // namespace octile
