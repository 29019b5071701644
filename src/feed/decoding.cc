#include "feed/decoding.h"

#include <algorithm>

#include "graph/convert.h"
#include "octile/error.h"

namespace octile {
namespace {

constexpr std::int64_t kMostSteps = 16;

bool can_step_through(const Decoder& decoder, const Sample& feed) {
  return decoder.is_prompt(feed) && decoder.length(feed) > 1 && decoder.is_unpadded(feed);
}

/// Along the second axis.
Tensor joined_tokens(const std::vector<Tensor>& runs) {
  Shape shape = runs.front().shape();
  shape[1] += std::ssize(runs) - 1;
  Tensor whole = Tensor::allocate(runs.front().type(), shape);
  auto next = whole.writable_bytes().begin();
  for (std::int64_t row = 0; row < shape[0]; ++row) {
    for (const Tensor& run : runs) next = std::ranges::copy(run.rows(row, 1).bytes(), next).out;
  }
  return whole;
}

bool are_close(const Tensor& expected, const Tensor& measured) {
  // Wide enough for float16, in which a step adds in another order than a prompt.
  constexpr double kMostNoise = 1e-4;
  if (expected.shape() != measured.shape()) return false;
  const std::int64_t last = expected.shape()[0] - 1;
  const std::vector<float> a = next_scores(expected, last), b = next_scores(measured, last);
  double signal = 0, noise = 0;
  for (std::size_t i = 0; i < a.size(); ++i) {
    signal += double{a[i]} * a[i];
    noise += double{a[i] - b[i]} * (a[i] - b[i]);
  }
  return noise <= kMostNoise * signal;
}

}  // namespace

std::optional<Decoder> stepwise_decoder(const Graph& model, const Runner& floats, const Sample& sample,
                                        std::span<const Tensor> reference) {
  std::optional<Decoder> decoder = Decoder::of(model);
  if (!decoder || !decoder->fills_its_cache() || !can_step_through(*decoder, sample)) return std::nullopt;
  for (std::size_t i = 0; i < model.outputs().size(); ++i) {
    const Shape& shape = reference[i].shape();
    const bool by_token = shape.size() == 3 && shape[1] == decoder->length(sample);
    if (!by_token && (i == 0 || !is_cache_name(model.value(model.outputs()[i]).name()))) return std::nullopt;
  }
  try {
    return are_close(reference.front(), Stepwise(floats, decoder).run(sample).front()) ? decoder : std::nullopt;
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::input) throw;
    return std::nullopt;
  }
}

std::vector<Tensor> Stepwise::run(const Sample& sample) const {
  if (!decoder_ || !can_step_through(*decoder_, sample)) return runner_.run(sample);
  const Graph& model = decoder_->model();
  const std::int64_t length = decoder_->length(sample), start = length - std::min(kMostSteps, length / 2);
  std::vector<std::vector<Tensor>> runs(model.outputs().size());
  Cache cache;
  for (std::int64_t position = start - 1; position < length; ++position) {
    const std::vector<Tensor> outputs =
        runner_.run(position < start ? decoder_->start_of(sample, start) : decoder_->step(sample, position, cache));
    remember(model, outputs, cache);
    for (std::size_t i = 0; i < runs.size(); ++i) {
      if (!is_cache_name(model.value(model.outputs()[i]).name())) runs[i].push_back(outputs[i]);
    }
  }
  std::vector<Tensor> outputs;
  for (std::size_t i = 0; i < runs.size(); ++i)
    outputs.push_back(runs[i].empty() ? cache.at(cache_key(model.value(model.outputs()[i]).name()))
                                      : joined_tokens(runs[i]));
  return outputs;
}

std::vector<float> next_scores(const Tensor& logits, std::int64_t row) {
  const std::int64_t width = logits.shape().back(), positions = static_cast<std::int64_t>(logits.size()) / width;
  return to_floats(logits.reshaped({positions, width}).rows(((row + 1) * positions / logits.shape().front()) - 1, 1));
}

}  // namespace octile
