#include "judge/inputs.h"

#include <algorithm>

#include "graph/convert.h"
#include "judge/roles.h"

namespace octile::judging {
namespace {

constexpr std::int64_t kLeastImageSide = 8;

}  // namespace

const Tensor* find_input(const Sample& sample, const std::string& name) {
  const auto found = sample.find(name);
  return found == sample.end() || !found->second.defined() ? nullptr : &found->second;
}

InputForm::InputForm(const Graph& model, const Sample& sample) {
  for (const ValueId id : model.inputs()) {
    const std::string& name = model.value(id).name();
    const Tensor* input = find_input(sample, name);
    if (input == nullptr) continue;
    const Shape& shape = input->shape();
    if (lead.empty() && shape.size() >= 2) lead = name;
    if (shape.size() == 2 && mentions(name, {"mask"})) {
      if (mask.empty()) mask = name;
    } else if (input->type() == DataType::int64 || input->type() == DataType::int32) {
      const bool helper = mentions(name, {"position", "type", "segment", "len", "size", "shape"});
      if (tokens.empty() && shape.size() == 2 && !helper) tokens = name;
    } else if (shape.size() == 4 || (shape.size() == 3 && shape[0] == 3)) {
      const auto axes = std::span(shape).last(3);
      const bool last = axes[2] == 1 || axes[2] == 3;
      const std::int64_t count = axes[last ? 2 : 0];
      // Beside a colour input, a grey one is a mask.
      if ((count != 1 && count != 3) || count <= channels || std::min(axes[1], axes[last ? 0 : 2]) < kLeastImageSide)
        continue;
      image = name;
      channels_last = last;
      channels = count;
    }
  }
}

std::int64_t InputForm::batch(const Sample& sample) const {
  const Tensor* input = find_input(sample, lead);
  if (input == nullptr || input->shape().empty() || (lead == image && input->shape().size() == 3)) return 1;
  return std::max<std::int64_t>(input->shape().front(), 1);
}

ImageSize InputForm::image_size(const Sample& sample) const {
  const Tensor* input = find_input(sample, image);
  if (input == nullptr || input->shape().size() < 3) return {};
  const auto sides = std::span(input->shape()).last(channels_last ? 3 : 2);
  return {static_cast<int>(sides[0]), static_cast<int>(sides[1])};
}

std::vector<bool> InputForm::attended(const Sample& sample, std::int64_t rows, std::int64_t length) const {
  std::vector<bool> used(static_cast<std::size_t>(rows * length), true);
  const Tensor* given = find_input(sample, mask);
  if (given == nullptr || given->shape().size() != 2 || given->shape()[0] != rows || given->shape()[1] < length)
    return used;
  const std::vector<float> values = to_floats(*given);
  // A mask that is added to the attention scores marks padding below zero, and one that marks nothing is not a mask.
  if (std::ranges::none_of(values, [](float value) { return value > 0; })) return used;
  const std::int64_t width = given->shape()[1];
  for (std::int64_t i = 0; i < rows * length; ++i) used[i] = values[(i / length + 1) * width - length + i % length] > 0;
  return used;
}

}  // namespace octile::judging
