#pragma once

// A model that is only an outline, with outputs that a test writes itself.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <random>
#include <string>
#include <vector>

#include "graph/convert.h"
#include "judge/tally.h"

namespace octile {

inline Tensor normal_tensor(const Shape& shape, unsigned seed, float mean = 0, float deviation = 1) {
  std::mt19937 random(seed);
  std::normal_distribution<float> normal(mean, deviation);
  std::vector<float> values(element_count(shape));
  for (float& value : values) value = normal(random);
  return Tensor::of(shape, values);
}

/// `change(index, value)` gives each new value.
template <typename Change>
Tensor changed(const Tensor& tensor, Change change) {
  std::vector<float> values = to_floats(tensor);
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = static_cast<float>(change(i, values[i]));
  return Tensor::of(tensor.shape(), values);
}

inline Tensor noisy(const Tensor& tensor, float deviation, unsigned seed = 99) {
  const Tensor noise = normal_tensor(tensor.shape(), seed, 0, deviation);
  return changed(tensor, [&](std::size_t i, float value) { return value + noise.values<float>()[i]; });
}

inline Tensor squashed(const Tensor& logits) {
  return changed(logits, [](std::size_t, float value) { return 1 / (1 + std::exp(-value)); });
}

inline Tensor softmax_of(const Tensor& logits) {
  const std::span<const float> values = logits.values<float>();
  const std::size_t width = logits.shape().back();
  return changed(logits, [&](std::size_t i, float value) {
    double sum = 0;
    for (const float other : values.subspan(i / width * width, width)) sum += std::exp(other - value);
    return 1 / sum;
  });
}

class Outline {
 public:
  explicit Outline(const Shape& shape) { input("x", normal_tensor(shape, 1)); }
  explicit Outline(Tensor first) { input("x", std::move(first)); }

  Outline& input(const std::string& name, Tensor value) {
    std::vector<ValueId> inputs = graph.inputs();
    inputs.push_back(graph.add_value(name, value.type()));
    graph.set_inputs(kMainBlock, inputs);
    sample[name] = std::move(value);
    return *this;
  }
  /// An output that a chain of operators makes from all the inputs.
  Outline& output(const std::vector<std::string>& ops, Tensor value, const std::string& name = "y") {
    std::vector<ValueId> reads = graph.inputs(), outputs = graph.outputs();
    for (const std::string& op : ops) {
      const ValueId made = graph.add_value(&op == &ops.back() ? name : op, value.type());
      graph.add_node(kMainBlock, op, op, reads, {made});
      reads = {made};
    }
    outputs.push_back(reads.front());
    graph.set_outputs(kMainBlock, outputs);
    reference.push_back(std::move(value));
    return *this;
  }

  Judge judge(Task task = Task::automatic) const { return {graph, task, {&sample, 1}, {&reference, 1}}; }
  Task task() const { return judge().task(); }
  double db(const Outputs& measured) const { return decibels(1, judge().loss(sample, reference, measured)); }
  Answer answer() const { return judge().answer(sample, reference, reference); }
  Tally tally(const Outputs& measured, Task task = Task::automatic) const {
    Tally tally(judge(task));
    tally.add(sample, reference, measured);
    return tally;
  }

  Graph graph;
  Sample sample;
  Outputs reference;
};

inline double other_metric(const TaskFigure& figure, const std::string& name) {
  for (const auto& [each, value] : figure.others) {
    if (each == name) return value;
  }
  ADD_FAILURE() << "no " << name;
  return NAN;
}

}  // namespace octile
