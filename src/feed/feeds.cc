#include "feed/feeds.h"

#include <algorithm>
#include <deque>
#include <utility>

#include "base/fail.h"
#include "base/platform/system.h"
#include "base/text.h"
#include "data/source.h"
#include "data/tokens/decoder.h"
#include "feed/sound.h"
#include "feed/stored_feeds.h"
#include "feed/streaming.h"
#include "feed/text.h"
#include "kernels/random.h"

namespace octile {
namespace {

enum class DataKind { text, sound, other };

void refuse_unused(const Options& options, DataKind kind) {
  const char* flag = kind != DataKind::text && !options.tokenizer.empty()      ? "--tokenizer"
                     : kind != DataKind::text && !options.text_columns.empty() ? "--text-columns"
                     : kind != DataKind::sound && options.sample_rate          ? "--sample-rate"
                     : kind == DataKind::other && options.sample_length        ? "--sample-length"
                                                                               : nullptr;
  if (flag == nullptr) return;
  fail_input("{} has no effect, since the data is {}. Leave it out", flag,
             kind == DataKind::text    ? "text"
             : kind == DataKind::sound ? "sound"
                                       : "neither text for a model that takes tokens, nor sound");
}

/// Whether the files' first sample can be read only once the states are given.
bool files_lack_states(const Data& data, const StateLinks& links, const FeedContext& context) {
  const auto can_read = [&](Options options) {
    options.shard.reset();
    try {
      Monitor silent({.stop = context.monitor.stop_token()});
      return !open_source(data, context.model, options, silent)->next().value().load().empty();
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::input) throw;
      return false;
    }
  };
  return !can_read(context.options) && can_read(with_zero_states(context.options, links));
}

/// Data for a streaming model. Samples that come without a state are taken for the frames of one stream.
Data streamed(Data data, const StateLinks& links, const FeedContext& context) {
  constexpr std::size_t kMostFrames = 100'000;
  if (data.reader) {
    std::optional<Sample> first = data.reader();
    const bool has_state =
        !first || std::ranges::any_of(links, [&](const auto& link) { return first->contains(link.first); });
    data.reader = [first, rest = data.reader, started = false]() mutable {
      return std::exchange(started, true) ? rest() : std::exchange(first, std::nullopt);
    };
    if (has_state) return data;
  } else if (!files_lack_states(data, links, context)) {
    return data;
  }
  Options reading = with_zero_states(context.options, links);
  reading.shard.reset();
  reading.samples = data.reader ? kMostFrames : kAllSamples;
  const std::unique_ptr<Source> source = open_source(data, context.model, reading, context.monitor);
  std::deque<Sample> waiting;
  const auto next = [&]() -> std::optional<Frame> {
    while (waiting.empty()) {
      const std::optional<Item> item = source->next();
      if (!item || item->index == kMostFrames) return std::nullopt;
      std::ranges::move(item->load(), std::back_inserter(waiting));
    }
    Frame frame{std::move(waiting.front())};
    waiting.pop_front();
    return frame;
  };
  return data_of(with_states_fed_back(next, context.options.samples.value_or(kDefaultSamples), links, context),
                 constant_inputs_of(ModelInputs(context.model, context.options)));
}

}  // namespace

std::int64_t position_of_step(std::int64_t length, std::uint64_t seed) {
  return length - 1 - static_cast<std::int64_t>(scramble(seed) % static_cast<std::uint64_t>(length / 2));
}

std::vector<Sample> with_steps(std::vector<Sample> prompts, const FeedContext& context) {
  const std::optional<Decoder> decoder = Decoder::of(context.model);
  if (!decoder || !decoder->fills_its_cache()) return prompts;
  if (context.admit) context.admit(prompts.front());
  // --samples counts the steps too.
  const std::size_t most = context.options.samples.value_or(kDefaultSamples);
  std::vector<Sample> feeds;
  {
    Stage stage(context.monitor, "Filling caches", prompts.size(), "sample");
    const Session session(context.model, context.session);
    for (std::size_t i = 0; i < prompts.size() && feeds.size() < most; ++i, stage.advance()) {
      feeds.push_back(prompts[i]);
      if (i % kPromptsForEachStep != 0 || decoder->length(prompts[i]) < 2 || feeds.size() == most) continue;
      const std::int64_t position = position_of_step(decoder->length(prompts[i]), i);
      Cache cache;
      remember(context.model, session.run(decoder->start_of(prompts[i], position)), cache);
      feeds.push_back(put_aside(decoder->step(prompts[i], position, cache)));
    }
  }
  platform::trim_heap();
  return feeds;
}

Data feeds_for(const Data& data, const FeedContext& context, Steps steps) {
  if (data.empty()) return data;
  const ModelInputs inputs(context.model, context.options);
  const std::set<std::string> constants = constant_inputs_of(inputs);
  if (!data.reader && find_sound_input(inputs) != nullptr) {
    if (const auto files = sound_files(data.path, context.monitor); !files.empty()) {
      refuse_unused(context.options, DataKind::sound);
      return data_of(feeds_from_sound(data.path, files, context), constants);
    }
  }
  if (!data.reader && find_token_input(inputs.fed()) != nullptr) {
    if (const auto files = text_files(data.path, context.monitor); !files.empty()) {
      refuse_unused(context.options, DataKind::text);
      std::vector<Sample> prompts = prompts_from_text(data.path, files, context);
      return data_of(steps == Steps::some ? with_steps(std::move(prompts), context) : std::move(prompts), constants);
    }
  }
  refuse_unused(context.options, DataKind::other);
  const StateLinks links = Decoder::of(context.model) ? StateLinks() : state_links(context.model, inputs);
  return links.empty() ? data : streamed(data, links, context);
}

}  // namespace octile
