#pragma once

#include <gmock/gmock.h>

#include "prepare/prepare.h"
#include "support/errors.h"
#include "support/models.h"

namespace octile {

using Counts = std::map<std::string, int>;

/// Prepares the model, and checks element by element that the result is valid and computes the same.
inline Prepared prepared_alike(const Graph& original, const PrepareSettings& settings = {}, float tolerance = 1e-4F) {
  Monitor monitor;
  Prepared prepared = prepare(original, settings, monitor);
  check_model(prepared.graph);
  const Sample sample = random_sample(original);
  const std::vector<Tensor> expected = Session(original, {.optimise = false}).run(sample);
  const std::vector<Tensor> actual = Session(prepared.graph, {.optimise = false}).run(sample);
  for (std::size_t i = 0; i < expected.size(); ++i) {
    EXPECT_EQ(prepared.graph.value(prepared.graph.outputs().at(i)).name(),
              original.value(original.outputs()[i]).name());
    EXPECT_EQ(actual[i].type(), expected[i].type());
    EXPECT_EQ(actual[i].shape(), expected[i].shape());
    EXPECT_THAT(to_floats(actual[i]), testing::Pointwise(testing::FloatNear(tolerance), to_floats(expected[i])));
  }
  return prepared;
}

inline Counts operators_after(int opset, const std::string& text) {
  return operator_counts(prepared_alike(text_model(opset, text)).graph);
}

inline Node& maker_of(Graph& graph, const std::string& value) {
  if (graph.producer(graph.find_value(value)) == nullptr) throw std::out_of_range(value);
  return graph.node(graph.value(graph.find_value(value)).producer());
}

}  // namespace octile
