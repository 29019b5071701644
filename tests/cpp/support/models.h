#pragma once

// Small models for tests, written in ONNX's text format, and samples for them.

#include <onnx/defs/parser.h>

#include <map>
#include <random>
#include <stdexcept>
#include <string>

#include "graph/convert.h"
#include "io/onnx.h"

namespace octile {

/// Uniform in [low, high).
inline Tensor random_tensor(const Shape& shape, unsigned seed, float low = -1, float high = 1) {
  std::mt19937 random(seed);
  std::vector<float> values(element_count(shape));
  for (float& value : values) value = std::uniform_real_distribution(low, high)(random);
  return Tensor::of(shape, values);
}

/// `graph` is a main graph and any functions. The domains "local", "custom" and "com.microsoft" are imported.
inline onnx::ModelProto parse_model(int opset, const std::string& graph, int ir_version = 8) {
  const std::string all = "<ir_version: " + std::to_string(ir_version) +
                          ", opset_import: [\"\": " + std::to_string(opset) +
                          R"(, "local": 1, "custom": 1, "com.microsoft": 1]>)" + graph;
  onnx::ModelProto model;
  const auto status = onnx::OnnxParser(all.c_str()).Parse(model);
  if (!status.IsOK()) throw std::invalid_argument(status.ErrorMessage());
  return model;
}

inline Graph read_proto(const onnx::ModelProto& model) {
  Monitor monitor;
  return read_onnx(ModelSource::from_bytes(model.SerializeAsString()), monitor);
}

/// Inputs whose names start with "w_" become random weights; with "p_", positive ones.
inline Graph text_model(int opset, const std::string& text) {
  Graph graph = read_proto(parse_model(opset, text));
  std::vector<ValueId> inputs;
  for (const ValueId id : graph.inputs()) {
    const Value& value = graph.value(id);
    const bool positive = value.name().starts_with("p_");
    if (!positive && !value.name().starts_with("w_")) {
      inputs.push_back(id);
      continue;
    }
    const Tensor weights = random_tensor(value.fixed_shape().value(), 100 + id, positive ? 0.5F : -1.0F);
    graph.set_constant(id, converted(weights, value.type));
  }
  graph.set_inputs(kMainBlock, inputs);
  return graph;
}

/// Random floats, and ones for other types. Open dimensions get the size `open`.
inline Sample random_sample(const Graph& graph, std::int64_t open = 2) {
  Sample sample;
  for (const ValueId id : graph.inputs()) {
    const Value& input = graph.value(id);
    Shape shape;
    for (const Dimension& dimension : input.shape.value()) shape.push_back(dimension.known() ? dimension.size : open);
    const Tensor values = is_float(input.type) ? random_tensor(shape, id) : random_tensor(shape, id, 1.1F, 1.4F);
    sample[input.name()] = converted(values, input.type);
  }
  return sample;
}

/// How many nodes of each operator there are, bodies included.
inline std::map<std::string, int> operator_counts(const Graph& graph) {
  std::map<std::string, int> counts;
  for (NodeId id = 0; id < static_cast<NodeId>(graph.node_limit()); ++id) {
    if (graph.node(id).alive()) ++counts[graph.node(id).op];
  }
  return counts;
}

}  // namespace octile
