#include "data/tokens/token_inputs.h"

#include <algorithm>
#include <functional>
#include <limits>

#include "base/fail.h"
#include "data/conventions.h"

namespace octile {
namespace {

enum class TokenRole { tokens, cache, position, mask, type, switch_off, unknown };

TokenRole token_role(const FedInput& input) {
  if (is_past(input)) return TokenRole::cache;
  if (mentions(input.name, {"position"})) return TokenRole::position;
  if (mentions(input.name, {"mask"})) return TokenRole::mask;
  if (mentions(input.name, {"type", "segment"})) return TokenRole::type;
  return mentions(input.name, {"use_cache", "past"}) ? TokenRole::switch_off : TokenRole::unknown;
}

/// From an attention operator that reads the cache, and the product after it.
CacheSizes sizes_in_graph(const Graph& model, ValueId cache) {
  for (const Use use : model.value(cache).uses()) {
    const Node& reader = model.node(use.node);
    if (reader.is("Cast")) return sizes_in_graph(model, reader.output());
    const std::int64_t heads = reader.integer("num_heads", reader.integer("q_num_heads", 0));
    if (heads <= 0 || reader.output() == kNone) continue;
    for (const Use next : model.value(reader.output()).uses()) {
      const Node& product = model.node(next.node);
      const Tensor* weight = product.is("MatMul") ? model.constant(product.input(1)) : nullptr;
      const std::int64_t width = weight != nullptr && weight->size() > 1 ? weight->shape()[0] : product.integer("K", 0);
      if (width > 0) return {reader.integer("kv_num_heads", heads), width / heads};
    }
  }
  return {};
}

/// The declared shape, where `usual` gives the last sizes that are open, and any others are 1.
Shape shape_with(const FedInput& input, const Shape& usual) {
  if (!input.shape) return usual;
  Shape shape(input.shape->size(), 1);
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    const std::size_t from_end = shape.size() - axis;
    if (from_end <= usual.size()) shape[axis] = usual[usual.size() - from_end];
    if ((*input.shape)[axis].known()) shape[axis] = (*input.shape)[axis].size;
  }
  return shape;
}

/// `value` takes the index along the first axis, the one before the last, and the last.
using Filler = std::function<double(std::size_t row, std::size_t query, std::size_t position)>;

Tensor filled(const FedInput& input, const Shape& usual, const Filler& value) {
  const Shape shape = shape_with(input, usual);
  if (shape.empty() || shape.back() != usual.back()) {
    fail_input("the input '{}' ({}) does not fit {} tokens. Give it with --input, or in `inputs` of text_samples",
               input.name, input.description(), usual.back());
  }
  const auto length = static_cast<std::size_t>(shape.back());
  std::vector<double> values(element_count(shape));
  const std::size_t each_row = shape.size() > 1 ? values.size() / static_cast<std::size_t>(shape.front()) : length;
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = value(i / each_row, i / length % length, i % length);
  return converted(Tensor::of(shape, values), input.type);
}

Tensor mask_for(const FedInput& mask, std::int64_t rows, std::int64_t length, std::size_t real) {
  if (!mask.shape || mask.shape->size() <= 2)
    return filled(mask, {rows, length}, [&](std::size_t, std::size_t, std::size_t at) { return at < real ? 1 : 0; });
  Shape usual(mask.shape->size(), 1);
  usual.front() = rows;
  usual.back() = usual[usual.size() - 2] = length;
  // A mask of floats is added to the attention scores.
  const double lowest = mask.type == DataType::float16 ? -65504 : std::numeric_limits<float>::lowest();
  const double seen = is_float(mask.type) ? 0 : 1, hidden = is_float(mask.type) ? lowest : 0;
  return filled(mask, usual, [&](std::size_t, std::size_t query, std::size_t at) {
    return at <= query && at < real ? seen : hidden;
  });
}

}  // namespace

const FedInput* find_token_input(const std::vector<const FedInput*>& inputs) {
  const FedInput* found = nullptr;
  for (const FedInput* input : inputs) {
    const bool whole = input->type == DataType::int64 || input->type == DataType::int32;
    if (!whole || (input->shape && input->shape->empty()) || token_role(*input) != TokenRole::unknown ||
        mentions(input->name, {"len", "cache"}))
      continue;
    if (found == nullptr || input->name == "input_ids") found = input;
  }
  return found;
}

std::optional<std::int64_t> rows_indexed_by(const Graph& model, const std::string& input) {
  constexpr std::size_t kMostValuesFollowed = 32;
  std::optional<std::int64_t> limit;
  std::vector<ValueId> ids{model.find_value(input)};
  for (std::size_t i = 0; i < ids.size() && i < kMostValuesFollowed; ++i) {
    for (const Use& use : model.value(ids[i]).uses()) {
      const Node& node = model.node(use.node);
      const Tensor* table = node.is("Gather") && use.input == 1 ? model.constant(node.input(0)) : nullptr;
      if (table != nullptr && table->size() > 0 && !table->shape().empty())
        limit = std::min(limit.value_or(table->shape().front()), table->shape().front());
      if (use.input == 0 && mentions(node.op, {"cast", "reshape", "squeeze", "identity", "flatten"}))
        ids.push_back(node.output());
    }
  }
  return limit;
}

std::optional<Shape> empty_cache_shape(const Graph& model, const FedInput& cache, CacheSizes sizes) {
  if (!cache.shape) return std::nullopt;
  const Dimensions& declared = *cache.shape;
  Shape shape;
  std::vector<std::size_t> open;
  for (const Dimension& size : declared) {
    if (!size.known() && !shape.empty() && !mentions(size.symbol, {"batch"})) open.push_back(shape.size());
    shape.push_back(size.known() ? size.size : 1);
  }
  if (open.empty()) return shape;
  const auto is_length = [&](std::size_t axis) { return mentions(declared[axis].symbol, {"seq", "len"}); };
  const auto named = std::ranges::find_if(open, is_length);
  const std::size_t growing = named != open.end() ? *named : open.size() == 1 ? open.front() : shape.size() - 2;
  if (const CacheSizes found = sizes_in_graph(model, model.find_value(cache.name)); found.heads > 0) sizes = found;
  for (const std::size_t axis : open) {
    shape[axis] = axis == growing ? 0 : axis == open.back() && axis + 3 > shape.size() ? sizes.head_size : sizes.heads;
    if (axis != growing && shape[axis] <= 0) return std::nullopt;
  }
  return shape;
}

TokenInputs::TokenInputs(const Graph& model, const std::set<std::string>& given, CacheSizes sizes)
    : label_(model.facts.label) {
  const ModelInputs all(model, {});
  std::vector<const FedInput*> fed = all.fed();
  std::erase_if(fed, [&](const FedInput* input) { return given.contains(input->name); });
  const FedInput* tokens = find_token_input(fed);
  if (tokens == nullptr) fail_input("'{}' takes no token ids, only {}", label_, all.description());
  for (const FedInput* input : fed) {
    if (input == tokens) tokens_ = inputs_.size();
    inputs_.push_back(*input);
    if (input != tokens && token_role(*input) == TokenRole::unknown) {
      fail_input(
          "text does not say what the input '{}' should hold. Give it with --input, or in `inputs` of text_samples, or "
          "quantize the model's whole folder",
          input->name);
    }
    if (!is_past(*input)) continue;
    const std::optional<Shape> shape = empty_cache_shape(model, *input, sizes);
    if (!shape) {
      fail_input("the shape of '{}' does not say its heads and their size. Put the model's config.json beside it",
                 input->name);
    }
    empty_caches_[input->name] = *shape;
  }
  vocabulary_ = rows_indexed_by(model, name());
}

std::optional<std::int64_t> TokenInputs::fixed_length() const {
  const std::optional<Dimensions>& shape = inputs_[tokens_].shape;
  return shape && shape->back().known() ? std::optional(shape->back().size) : std::nullopt;
}

bool TokenInputs::takes_batches() const {
  const std::optional<Dimensions>& shape = inputs_[tokens_].shape;
  return shape && shape->size() == 2 && !shape->front().known();
}

Sample TokenInputs::prompt(const std::vector<Tokens>& rows) const {
  const std::size_t real = rows.front().ids.size();
  const Shape usual = {std::ssize(rows), fixed_length().value_or(real)};
  for (const Tokens& row : rows) {
    if (const auto [least, most] = std::ranges::minmax(row.ids); least < 0 || most >= vocabulary_.value_or(most + 1)) {
      fail_input(
          "the tokenizer does not fit '{}': it gave token {}, and the model's table has {} rows. Use the model's own",
          label_, least < 0 ? least : most, vocabulary_.value_or(0));
    }
  }
  const FedInput& tokens = inputs_[tokens_];
  Sample feed;
  // A fixed length is filled by repeating the text, which is real input even for a model that takes no mask.
  feed[tokens.name] = filled(tokens, usual, [&](std::size_t row, std::size_t, std::size_t at) {
    return static_cast<double>(rows[row % rows.size()].ids[at % real]);
  });
  const std::int64_t batch = static_cast<std::int64_t>(feed[tokens.name].size()) / usual[1];
  for (const FedInput& input : inputs_) {
    const TokenRole role = &input == &tokens ? TokenRole::tokens : token_role(input);
    if (role == TokenRole::position) {
      feed[input.name] = filled(input, {batch, usual[1]},
                                [](std::size_t, std::size_t, std::size_t at) { return static_cast<double>(at); });
    } else if (role == TokenRole::mask) {
      feed[input.name] = mask_for(input, batch, usual[1], real);
    } else if (role == TokenRole::type) {
      feed[input.name] = filled(input, {batch, usual[1]}, [&](std::size_t row, std::size_t, std::size_t at) {
        const std::vector<std::int64_t>& types = rows[row % rows.size()].types;
        return at < types.size() ? static_cast<double>(types[at]) : 0;
      });
    } else if (role == TokenRole::cache) {
      Shape shape = empty_caches_.at(input.name);
      for (std::size_t axis = 0; axis < shape.size(); ++axis) {
        const Dimension& size = (*input.shape)[axis];
        if (!size.known() && (axis == 0 || mentions(size.symbol, {"batch"}))) shape[axis] = batch;
      }
      feed[input.name] = zeros(input.type, shape);
    } else if (role == TokenRole::switch_off) {
      feed[input.name] = zeros(input.type, shape_with(input, {1}));
    }
  }
  return feed;
}

}  // namespace octile
