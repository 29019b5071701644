#include "feed/streaming.h"

#include <algorithm>
#include <set>

#include "base/fail.h"
#include "base/text.h"
#include "data/conventions.h"
#include "feed/stored_feeds.h"

namespace octile {
namespace {

Shape known_sizes(const std::optional<Dimensions>& shape) {
  Shape sizes;
  for (const Dimension& size : shape.value_or(Dimensions())) sizes.push_back(size.size > 0 ? size.size : -1);
  return sizes;
}

/// Exporters often leave an output's sizes open where its input's are fixed.
bool may_continue(const FedInput& input, const Value& output, bool named) {
  const Shape from = known_sizes(output.shape), to = known_sizes(input.shape);
  const auto agree = [&](std::int64_t a, std::int64_t b) { return a == b || (named && a < 0); };
  return output.type == input.type && ((named && !output.shape) || std::ranges::equal(from, to, agree));
}

}  // namespace

StateLinks state_links(const Graph& model, const ModelInputs& inputs) {
  StateLinks links;
  std::set<std::size_t> taken;
  const std::vector<const FedInput*> fed = inputs.fed();
  for (std::size_t at = 1; at < fed.size(); ++at) {
    const FedInput& input = *fed[at];
    const bool named = is_state(input) || is_past(input);
    const bool unlike_data =
        input.shape && input.shape->size() > 1 && known_sizes(input.shape) != known_sizes(fed[0]->shape);
    if (!is_float(input.type) || !(named || (unlike_data && !is_auxiliary(input)))) continue;
    // The first output is the model's answer.
    for (std::size_t i = 1; i < model.outputs().size() && !links.contains(input.name); ++i) {
      if (may_continue(input, model.value(model.outputs()[i]), named) && taken.insert(i).second) links[input.name] = i;
    }
  }
  return links;
}

Options with_zero_states(Options options, const StateLinks& links) {
  for (const auto& link : links) options.input.push_back(link.first + "=0");
  return options;
}

std::vector<Sample> with_states_fed_back(const std::function<std::optional<Frame>()>& next, std::size_t count,
                                         const StateLinks& links, const FeedContext& context) {
  Stage stage(context.monitor, "Streaming", 0, "frame");
  std::optional<Session> session;
  std::vector<Tensor> outputs;
  std::vector<Sample> kept;
  for (std::size_t seen = 0, stride = 1; std::optional<Frame> frame = next(); ++seen, stage.advance()) {
    if (!session && context.admit) context.admit(frame->feed);
    if (!session) session.emplace(context.model, context.session);
    for (const auto& [input, output] : links) {
      if (!frame->starts && !outputs.empty()) frame->feed[input] = outputs[output];
    }
    outputs = session->run(frame->feed);
    if (seen % stride == 0) kept.push_back(put_aside(std::move(frame->feed)));
    if (kept.size() / 2 < count) continue;
    for (std::size_t i = 1; i < count; ++i) kept[i] = std::move(kept[2 * i]);
    kept.resize(count);
    stride *= 2;
  }
  std::vector<Sample> chosen;
  for (std::size_t i = 0, size = std::min(count, kept.size()); i < size; ++i)
    chosen.push_back(kept[i * kept.size() / size]);
  std::vector<std::string> names;
  for (const auto& link : links) names.push_back(link.first);
  context.monitor.note(
      text("the samples were run in order as a stream, and the model's state was fed back into {}", listed(names)));
  return chosen;
}

}  // namespace octile
