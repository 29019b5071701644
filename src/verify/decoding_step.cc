#include "verify/decoding_step.h"

#include <algorithm>
#include <span>
#include <utility>

#include "graph/convert.h"
#include "judge/roles.h"

namespace octile {
namespace {

using judging::mentions;

bool is_open_axis(const Value& input, std::size_t axis) {
  return !input.shape || (axis < input.shape->size() && !(*input.shape)[axis].known());
}

/// The axis along which a cache grows. Nothing for another input.
std::optional<std::size_t> cache_axis(const Value& input, const Tensor& given) {
  const Shape& shape = given.shape();
  if (!is_float(given.type()) || shape.size() < 3 || !mentions(input.name(), {"past", "cache"})) return std::nullopt;
  if (const auto empty = std::ranges::find(shape, 0); empty != shape.end()) return empty - shape.begin();
  for (const std::size_t axis : {shape.size() - 2, shape.size() - 1, shape.size() - 3}) {
    if (axis > 0 && is_open_axis(input, axis)) return axis;
  }
  return std::nullopt;
}

/// The axis that has one entry for each new token. The last axis of a mask covers the cache too, and stays whole.
std::optional<std::size_t> token_axis(const Value& input, const Shape& shape) {
  const bool mask = mentions(input.name(), {"mask"});
  if (shape.empty() || (mask && shape.size() < 3) || mentions(input.name(), {"encoder"})) return std::nullopt;
  if (shape.size() == 1 && !mentions(input.name(), {"position"})) return std::nullopt;
  const std::size_t axis = mask ? shape.size() - 2 : std::min<std::size_t>(shape.size() - 1, 1);
  return is_open_axis(input, axis) && element_count(shape) > 0 ? std::optional(axis) : std::nullopt;
}

Tensor last_along(const Tensor& tensor, std::size_t axis) {
  Shape shape = tensor.shape();
  const auto length = static_cast<std::size_t>(std::exchange(shape[axis], 1));
  const std::size_t outer = element_count(std::span(shape).first(axis));
  Tensor last = Tensor::allocate(tensor.type(), std::move(shape));
  const std::size_t run = last.bytes().size() / outer;
  for (std::size_t i = 0; i < outer; ++i)
    std::ranges::copy(tensor.bytes().subspan((((i + 1) * length) - 1) * run, run), &last.writable_bytes()[i * run]);
  return last;
}

Tensor filled_with(DataType type, Shape shape, std::byte value) {
  Tensor tensor = Tensor::allocate(type, std::move(shape));
  std::ranges::fill(tensor.writable_bytes(), value);
  return tensor;
}

}  // namespace

std::optional<DecodingStep> decoding_step(const Graph& model, const Sample& prompt) {
  std::optional<std::int64_t> past, tokens;
  for (const auto& [name, given] : prompt) {
    if (model.find_value(name) == kNone) return std::nullopt;
    const Value& input = model.value(model.find_value(name));
    if (const auto axis = cache_axis(input, given)) {
      if (!past) past = given.shape()[*axis];
    } else if (mentions(name, {"ids", "token", "embed"}) && token_axis(input, given.shape()) == 1) {
      tokens = given.shape()[1];
    }
  }
  if (!past || !tokens || *past + *tokens < 2) return std::nullopt;

  DecodingStep step{prompt, static_cast<int>(*past + *tokens - 1)};
  for (auto& [name, tensor] : step.sample) {
    const Value& input = model.value(model.find_value(name));
    Shape shape = tensor.shape();
    if (const auto axis = cache_axis(input, tensor)) {
      shape[*axis] = step.cached_tokens;
      tensor = filled_with(tensor.type(), shape, std::byte{0});
    } else if (tensor.type() == DataType::boolean && mentions(name, {"cache"})) {
      tensor = filled_with(tensor.type(), shape, std::byte{1});
    } else if (const auto along = token_axis(input, shape); along && shape[*along] == *tokens) {
      tensor = last_along(tensor, *along);
    }
  }
  return step;
}

}  // namespace octile
