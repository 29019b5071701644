#include "backends/backend.h"
#include "backends/kendryte/backend.h"
#include "backends/onnxruntime/backend.h"
#include "backends/openvino/backend.h"

namespace octile {

const Backend& backend_for(const RuntimeFacts& runtime) {
  static const std::map<std::string, std::shared_ptr<const Backend>> backends = {
      {"onnxruntime", std::make_shared<OnnxRuntimeBackend>()},
      {"openvino", std::make_shared<OpenVinoBackend>()},
      {"nncase", std::make_shared<KendryteBackend>()},
      {"other", std::make_shared<Backend>()},
  };
  return *backends.at(runtime.name);
}

}  // namespace octile
