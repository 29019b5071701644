#include "prepare/input_shapes.h"

#include <algorithm>
#include <charconv>
#include <ranges>

#include "base/fail.h"
#include "base/text.h"
#include "io/onnx.h"

namespace octile {
namespace {

std::string shape_text(const Dimensions& shape) {
  std::vector<std::string> sizes;
  for (const Dimension& each : shape)
    sizes.push_back(each.known() ? std::to_string(each.size) : each.symbol.empty() ? "?" : each.symbol);
  return joined(sizes, " x ");
}

Shape parse_sizes(const std::string& word, std::string sizes) {
  // No tensor of a sample comes near this many elements.
  constexpr double kMostElements = 1e10;
  std::erase_if(sizes, [](char each) { return std::string_view(" []()").find(each) != std::string_view::npos; });
  std::ranges::replace_if(
      sizes, [](char each) { return each == 'X' || each == ','; }, 'x');
  Shape shape;
  double elements = 1;
  for (const auto part : std::views::split(sizes, 'x')) {
    const std::string digits(part.begin(), part.end());
    std::int64_t size = 0;
    const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), size);
    if (error != std::errc() || end != digits.data() + digits.size() || size < 1) shape.assign(1, 0);
    elements *= static_cast<double>(shape.emplace_back(size));
  }
  if (shape.empty() || shape[0] == 0)
    fail_input("--input-shape must be NAME=SIZES with every size over 0, such as images=1x3x320x320, not '{}'", word);
  if (elements > kMostElements)
    fail_input("--input-shape {} has over {:.0e} elements. Give smaller sizes", word, kMostElements);
  return shape;
}

const Value& input_named(const Graph& model, const std::string& word, const std::string& name) {
  std::vector<std::string> names;
  for (const ValueId id : model.inputs()) {
    const Value& input = model.value(id);
    if (input.name() == name || (name.empty() && model.inputs().size() == 1)) return input;
    names.push_back(input.name());
  }
  fail_input("--input-shape {} names no input of '{}'. Start it with one of {} and '='", word, model.facts.label,
             listed(names));
}

}  // namespace

InputShapes parse_input_shapes(const Graph& model, std::span<const std::string> words) {
  InputShapes shapes;
  for (const std::string& word : words) {
    const std::size_t equals = word.rfind('=');
    const Value& input = input_named(model, word, equals == std::string::npos ? "" : word.substr(0, equals));
    const Shape shape = parse_sizes(word, word.substr(equals + 1));
    const auto fits = [](const Dimension& declared, std::int64_t size) {
      return !declared.known() || declared.size == size;
    };
    if (input.shape && !std::ranges::equal(*input.shape, shape, fits)) {
      fail_input("--input-shape {} does not fit '{}', which is {}. Only open dimensions can be set", word, input.name(),
                 shape_text(*input.shape));
    }
    if (input.fixed_shape())
      fail_input("--input-shape {} has no effect, since that is its shape already; leave it out", word);
    if (!shapes.emplace(input.name(), shape).second)
      fail_input("--input-shape names '{}' twice; keep one", input.name());
  }
  return shapes;
}

InputShapes shapes_fixed_in(const Graph& fixed, const Graph& model) {
  InputShapes shapes;
  for (const ValueId id : fixed.inputs()) {
    const std::optional<Shape> shape = fixed.value(id).fixed_shape();
    const ValueId own = model.find_value(fixed.value(id).name());
    if (shape && own != kNone && !model.value(own).fixed_shape() && model.value(own).rank() == shape->size())
      shapes[fixed.value(id).name()] = *shape;
  }
  return shapes;
}

Graph with_input_shapes(Graph model, const InputShapes& shapes) {
  if (shapes.empty()) return model;
  std::map<std::string, std::int64_t> symbols;
  for (const auto& [name, shape] : shapes) {
    Value& input = model.value(model.find_value(name));
    Dimensions sizes = input.shape.value_or(Dimensions(shape.size()));
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      if (!sizes[axis].symbol.empty()) symbols.emplace(sizes[axis].symbol, shape[axis]);
      sizes[axis] = {.size = shape[axis]};
    }
    input.shape = std::move(sizes);
    input.declaration.clear();
  }
  for (const ValueId id : model.inputs()) {
    Value& input = model.value(id);
    for (std::size_t axis = 0; input.shape && axis < input.shape->size(); ++axis) {
      const auto found = symbols.find((*input.shape)[axis].symbol);
      if (found == symbols.end() || found->first == "?") continue;
      (*input.shape)[axis] = {.size = found->second};
      input.declaration.clear();
    }
  }
  // The outputs are declared anew, with the sizes that now follow.
  for (const ValueId id : model.outputs()) {
    if (model.value(id).type != DataType::undefined) model.value(id).declaration.clear();
  }
  infer_shapes(model);
  return model;
}

}  // namespace octile
