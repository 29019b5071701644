#include "data/tokens/decoder.h"

#include <algorithm>
#include <utility>

#include "base/fail.h"
#include "data/conventions.h"
#include "data/tokens/token_inputs.h"

namespace octile {
namespace {

bool is_of_encoder(const std::string& name) { return mentions(name, {"encoder", "cross"}); }

bool is_open_axis(const Value& input, std::size_t axis) {
  return !input.shape || (axis < input.shape->size() && !(*input.shape)[axis].known());
}

/// The axis that has one entry for each new token. The last axis of a mask covers the cache too.
std::optional<std::size_t> token_axis(const Value& input, const Shape& shape) {
  const bool mask = mentions(input.name(), {"mask"});
  if (shape.empty() || (mask && shape.size() < 3)) return std::nullopt;
  if (shape.size() == 1 && !mentions(input.name(), {"position"})) return std::nullopt;
  const std::size_t axis = mask ? shape.size() - 2 : std::min<std::size_t>(shape.size() - 1, 1);
  return is_open_axis(input, axis) && element_count(shape) > 0 ? std::optional(axis) : std::nullopt;
}

Tensor run_along(const Tensor& tensor, std::size_t axis, std::int64_t first, std::int64_t count) {
  Shape shape = tensor.shape();
  const auto length = static_cast<std::size_t>(std::exchange(shape[axis], count));
  const std::size_t outer = element_count(std::span(shape).first(axis)), each = tensor.bytes().size() / outer / length;
  Tensor run = Tensor::allocate(tensor.type(), std::move(shape));
  for (std::size_t i = 0; i < outer; ++i) {
    std::ranges::copy(tensor.bytes().subspan(((i * length) + first) * each, count * each),
                      &run.writable_bytes()[i * count * each]);
  }
  return run;
}

}  // namespace

std::string cache_key(const std::string& name) {
  std::string key = lower_case(name);
  for (const std::string_view word : {"past_key_values", "present_key_values", "past", "present"}) {
    if (const std::size_t at = key.find(word); at != std::string::npos && !mentions(name, {"represent"}))
      return "#" + key.erase(at, word.size());
  }
  return "";
}

void remember(const Graph& model, std::span<const Tensor> outputs, Cache& cache) {
  for (std::size_t i = 0; i < model.outputs().size(); ++i) {
    const std::string key = cache_key(model.value(model.outputs()[i]).name());
    if (!key.empty() && !(is_of_encoder(key) && cache.contains(key))) cache[key] = outputs[i];
  }
}

std::optional<Decoder> Decoder::of(const Graph& model) {
  std::string tokens;
  std::vector<std::string> caches;
  bool grows = false;
  const ModelInputs inputs(model, {});
  for (const FedInput& input : inputs.all()) {
    if (is_past(input) && (!input.shape || input.shape->size() >= 3)) {
      caches.push_back(input.name);
      grows |= !input.shape || !std::ranges::all_of(std::span(*input.shape).subspan(1), &Dimension::known);
    } else if (mentions(input.name, {"ids", "token", "embed"}) && !is_auxiliary(input) && !is_of_encoder(input.name)) {
      if (tokens.empty() && is_open_axis(model.value(model.find_value(input.name)), 1)) tokens = input.name;
    }
  }
  return grows && !tokens.empty() ? std::optional(Decoder(model, tokens, caches)) : std::nullopt;
}

std::optional<std::size_t> Decoder::growing_axis(const std::string& cache, const Tensor& given) const {
  const Shape& shape = given.shape();
  if (shape.size() < 3) return std::nullopt;
  if (const auto empty = std::ranges::find(shape, 0); empty != shape.end()) return empty - shape.begin();
  for (const std::size_t axis : {shape.size() - 2, shape.size() - 1, shape.size() - 3}) {
    if (axis > 0 && is_open_axis(model_->value(model_->find_value(cache)), axis)) return axis;
  }
  return std::nullopt;
}

std::int64_t Decoder::cached_tokens(const Sample& feed) const {
  for (const std::string& cache : caches_) {
    const auto given = feed.find(cache);
    if (given == feed.end() || is_of_encoder(cache)) continue;
    if (const auto axis = growing_axis(cache, given->second)) return given->second.shape()[*axis];
  }
  return 0;
}

bool Decoder::is_prompt(const Sample& feed) const { return length(feed) > 0 && cached_tokens(feed) == 0; }

bool Decoder::is_unpadded(const Sample& feed) const {
  return std::ranges::all_of(feed, [&](const auto& entry) {
    const auto& [name, given] = entry;
    return !mentions(name, {"mask"}) || is_of_encoder(name) ||
           given.shape() != Shape{feed.at(tokens_).shape()[0], length(feed)} ||
           std::ranges::count(to_floats(given), 1) == static_cast<std::ptrdiff_t>(given.size());
  });
}

std::int64_t Decoder::length(const Sample& feed) const {
  const auto given = feed.find(tokens_);
  return given != feed.end() && given->second.shape().size() >= 2 ? given->second.shape()[1] : 0;
}

bool Decoder::fills_its_cache() const {
  return std::ranges::all_of(caches_, [&](const std::string& cache) {
    const auto fills = [&](ValueId id) { return cache_key(model_->value(id).name()) == cache_key(cache); };
    return !cache_key(cache).empty() && std::ranges::any_of(model_->outputs(), fills);
  });
}

Sample Decoder::slice(const Sample& feed, std::int64_t first, std::int64_t count) const {
  const std::int64_t tokens = length(feed), past = cached_tokens(feed);
  Sample sliced;
  for (auto [name, tensor] : feed) {
    const ValueId id = model_->find_value(name);
    if (id == kNone || !model_->value(id).is_input()) continue;
    const Shape shape = tensor.shape();
    if (tensor.type() == DataType::boolean && mentions(name, {"cache"})) {
      tensor = zeros(tensor.type(), shape);
      std::ranges::fill(tensor.writable<bool>(), past + first > 0);
    } else if (std::ranges::count(caches_, name) == 0 && !is_of_encoder(name)) {
      if (const auto axis = token_axis(model_->value(id), shape); axis && shape[*axis] == tokens)
        tensor = run_along(tensor, *axis, first, count);
      if (mentions(name, {"mask"}) && !shape.empty() && shape.back() == past + tokens && tensor.size() > 0)
        tensor = run_along(tensor, shape.size() - 1, 0, past + first + count);
    }
    sliced[name] = std::move(tensor);
  }
  return sliced;
}

Sample Decoder::step(const Sample& prompt, std::int64_t position, const Cache& cache) const {
  Sample feed = slice(prompt, position, 1);
  for (const std::string& name : caches_) {
    const auto found = cache.find(cache_key(name));
    if (found == cache.end())
      fail_input("no output fills the cache '{}' of '{}'. Record its inputs with octile.Recorder", name,
                 model_->facts.label);
    feed[name] = found->second;
  }
  return feed;
}

std::optional<DecodingStep> Decoder::step_to_time(const Sample& feed) const {
  const std::int64_t tokens = length(feed), before = cached_tokens(feed) + tokens - 1;
  if (tokens < 1 || before < 1) return std::nullopt;
  std::int64_t encoded = 0;
  for (const auto& [name, given] : feed) {
    if (is_of_encoder(name) && given.shape().size() == 3 && std::ranges::count(caches_, name) == 0)
      encoded = given.shape()[1];
  }
  DecodingStep step{slice(feed, tokens - 1, 1), static_cast<int>(before)};
  for (const std::string& name : caches_) {
    const auto found = step.sample.find(name);
    if (found == step.sample.end()) return std::nullopt;
    const auto axis = growing_axis(name, found->second);
    if (!axis) continue;
    Shape shape = found->second.shape();
    shape[*axis] = is_of_encoder(name) ? std::max(encoded, shape[*axis]) : before;
    found->second = zeros(found->second.type(), shape);
  }
  return step;
}

bool predicts_tokens(const Graph& model) {
  const ModelInputs inputs(model, {});
  const FedInput* tokens = find_token_input(inputs.fed());
  if (tokens == nullptr || model.outputs().empty()) return false;
  const Value& scores = model.value(model.outputs().front());
  const auto is_cache = [&](ValueId id) { return is_cache_name(model.value(id).name()); };
  if (std::ranges::any_of(model.outputs(), is_cache))
    return !is_cache(model.outputs().front()) && !mentions(scores.name(), {"hidden"});
  return scores.rank() == 3 && scores.shape->back().size == rows_indexed_by(model, tokens->name);
}

}  // namespace octile
