#include "data/model_inputs.h"

#include <algorithm>
#include <cmath>

#include "base/fail.h"
#include "base/number.h"
#include "base/text.h"
#include "base/words.h"
#include "data/values.h"

namespace octile {
namespace {

constexpr std::size_t kMostInputsListed = 8;

double parse_number(std::string_view word, const std::string& setting) {
  while (word.starts_with(' ') || word.starts_with('+')) word.remove_prefix(1);
  while (word.ends_with(' ')) word.remove_suffix(1);
  if (lower_case(word) == "true") return 1;
  if (lower_case(word) == "false") return 0;
  const std::optional<double> number = finite_number(word);
  if (!number)
    fail_input("--input {}: '{}' is not a finite number. Write NAME=VALUE or NAME=VALUE,VALUE", setting, word);
  return *number;
}

Tensor parse_numbers(std::string_view words, const std::string& setting) {
  std::vector<double> numbers;
  words = unbracketed(words);
  for (std::size_t start = 0; start <= words.size();) {
    const std::size_t end = std::min(words.find(',', start), words.size());
    numbers.push_back(parse_number(words.substr(start, end - start), setting));
    start = end + 1;
  }
  return Tensor::of({std::ssize(numbers)}, numbers);
}

bool has_rank(const FedInput& input, std::size_t least) { return input.shape && input.shape->size() >= least; }

void mark_batched(std::vector<FedInput>& inputs) {
  const auto lead = std::ranges::find_if(
      inputs, [](const FedInput& input) { return !input.constant.defined() && has_rank(input, 2); });
  if (lead == inputs.end()) return;
  // Symbols are not compared: exporters often number each open size afresh.
  const std::int64_t batch = lead->shape->front().size;
  for (FedInput& input : inputs) input.batched = has_rank(input, 1) && input.shape->front().size == batch;
}

/// Repeats `values` until they fill `shape`.
Tensor tiled(const Tensor& values, Shape shape) {
  Tensor result = Tensor::allocate(values.type(), std::move(shape));
  for (auto rest = result.writable_bytes(); !rest.empty(); rest = rest.subspan(values.bytes().size())) {
    std::ranges::copy(values.bytes(), rest.begin());
  }
  return result;
}

}  // namespace

bool FedInput::fits(std::span<const std::int64_t> sizes, std::size_t first_axis) const {
  if (!shape) return true;
  if (sizes.size() != shape->size()) return false;
  for (std::size_t axis = first_axis; axis < sizes.size(); ++axis) {
    if ((*shape)[axis].known() && (*shape)[axis].size != sizes[axis]) return false;
  }
  return true;
}

std::string FedInput::description() const {
  if (!shape) return std::string(name_of(type));
  std::vector<std::string> sizes;
  for (const Dimension& dimension : *shape) {
    const std::string open = dimension.symbol.empty() ? "?" : dimension.symbol;
    sizes.push_back(dimension.known() ? std::to_string(dimension.size) : open);
  }
  return text("{} [{}]", name_of(type), joined(sizes));
}

ModelInputs::ModelInputs(const Graph& model, const Options& options) {
  for (const ValueId id : model.inputs()) {
    const Value& value = model.value(id);
    FedInput& input = inputs_.emplace_back(FedInput{.name = value.name(), .type = value.type, .shape = value.shape});
    if (!input.shape) continue;
    for (Dimension& dimension : *input.shape) dimension.size = dimension.size > 0 ? dimension.size : -1;
  }
  for (const std::string& setting : options.input) set_constant(setting);
  mark_batched(inputs_);
}

void ModelInputs::set_constant(const std::string& setting) {
  const std::size_t equals = setting.rfind('=');
  if (equals == std::string::npos) fail_input("--input {}: write NAME=VALUE, such as w=1.0", setting);
  const std::string name = setting.substr(0, equals);
  const auto input = std::ranges::find(inputs_, name, &FedInput::name);
  if (input == inputs_.end())
    fail_input("--input {}: the model has no input '{}'. {}", setting, name, advice_for(name));
  if (input->constant.defined()) fail_input("--input gives '{}' twice. Keep one", name);
  input->constant = checked_as(parse_numbers(setting.substr(equals + 1), setting), input->type, "--input " + setting);
  constant_shape(*input, {});
}

bool ModelInputs::has(const std::string& name) const { return std::ranges::count(inputs_, name, &FedInput::name) > 0; }

std::vector<const FedInput*> ModelInputs::fed() const {
  std::vector<const FedInput*> result;
  for (const FedInput& input : inputs_) {
    if (!input.constant.defined()) result.push_back(&input);
  }
  return result;
}

const FedInput& ModelInputs::keyed(const std::string& key, const std::string& label) const {
  if (const auto input = std::ranges::find(inputs_, key, &FedInput::name); input != inputs_.end()) {
    if (input->constant.defined()) fail_input("{} holds '{}', which --input gives too. Keep one of them", label, key);
    return *input;
  }
  // numpy.savez calls an array that has no keyword "arr_0".
  if (!key.empty() && key != "arr_0") {
    fail_input("{} holds '{}', which is not an input of the model. {}", label, key, advice_for(key));
  }
  if (fed().size() != 1) {
    fail_input(
        "{} is one array without a name, but the model has several inputs: {}. Give .npz files or dicts keyed by "
        "input name, or set the others with --input NAME=VALUE",
        label, description());
  }
  return *fed().front();
}

const FedInput* ModelInputs::lead() const {
  for (const FedInput& input : inputs_) {
    if (input.batched && !input.constant.defined() && has_rank(input, 2)) return &input;
  }
  return nullptr;
}

std::int64_t ModelInputs::fixed_batch() const {
  return lead() != nullptr ? std::max<std::int64_t>(lead()->shape->front().size, 0) : 0;
}

std::string ModelInputs::description() const {
  std::vector<std::string> parts;
  for (const FedInput& input : inputs_) {
    if (parts.size() == kMostInputsListed) return text("{} and {} more", joined(parts), inputs_.size() - parts.size());
    parts.push_back(text("'{}' ({})", input.name, input.description()));
  }
  return joined(parts);
}

std::string ModelInputs::advice_for(const std::string& unknown) const {
  std::vector<std::string> names;
  names.reserve(inputs_.size());
  for (const FedInput& input : inputs_) names.push_back(input.name);
  if (names.empty()) return "The model has no inputs";
  return text("The nearest name is {}. The model's inputs are {}", listed(nearest_names(unknown, names, 1)),
              description());
}

Shape ModelInputs::constant_shape(const FedInput& input, const Sample& feed) const {
  const auto count = static_cast<std::int64_t>(input.constant.size());
  if (!input.shape) return count == 1 ? Shape{} : Shape{count};
  const auto size_in_feed = [&](const Dimension& open, std::size_t axis) -> std::int64_t {
    for (const FedInput* other : fed()) {
      const auto given = feed.find(other->name);
      if (given == feed.end() || !other->shape) continue;
      if (axis == 0 && input.batched && other == lead()) return given->second.shape().front();
      const auto same = std::ranges::find(*other->shape, open);
      if (open.symbol.empty() || same == other->shape->end()) continue;
      return given->second.shape()[static_cast<std::size_t>(same - other->shape->begin())];
    }
    return 1;
  };
  Shape shape;
  for (const Dimension& size : *input.shape)
    shape.push_back(size.known() ? size.size : size_in_feed(size, shape.size()));
  if (count == 1) return shape;
  if (!shape.empty() && !input.shape->back().known()) shape.back() = count;
  // The values fill the last axes, and are repeated along the others.
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (element_count(std::span(shape).subspan(axis)) == input.constant.size()) return shape;
  }
  fail_input("--input gives {} values for '{}', which is {}. Give one value, or enough to fill it", count, input.name,
             input.description());
}

void ModelInputs::add_constants(Sample& feed) const {
  for (const FedInput& input : inputs_) {
    if (input.constant.defined()) feed[input.name] = tiled(input.constant, constant_shape(input, feed));
  }
}

}  // namespace octile
