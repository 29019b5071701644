#include <onnx/checker.h>

#include "base/fail.h"
#include "io/encode.h"
#include "io/onnx.h"

namespace octile {

void check_model(const Graph& graph) {
  if (graph.opset() > onnx::OpSchemaRegistry::DomainToVersionRange::Instance().Map().at("").second) return;
  // To the checker, a location that starts with '#' is in memory, so it needs neither the weights nor a file.
  const auto in_memory = [](const Tensor&, const std::string&) { return ExternalPlace{"#weights", 0}; };
  onnx::ModelProto model;
  if (!model.ParseFromString(encode_model(graph, in_memory).str())) {
    fail_input("'{}' is not valid ONNX: protobuf cannot parse it. Export it again", graph.facts.label);
  }
  model.set_ir_version(std::min<std::int64_t>(model.ir_version(), onnx::IR_VERSION));
  try {
    onnx::checker::check_model(model);
  } catch (const std::exception& fault) {
    fail_input("'{}' is not valid ONNX: {}", graph.facts.label, fault.what());
  }
}

}  // namespace octile
