#include "api/own_text.h"

#include <algorithm>

#include "api/result.h"
#include "base/fail.h"
#include "base/platform/system.h"
#include "base/text.h"
#include "data/tokens/decoder.h"
#include "feed/own_text.h"
#include "feed/stored_feeds.h"
#include "graph/parts.h"
#include "options/recipe.h"

namespace octile {
namespace {

constexpr std::size_t kMostRowsAtOnce = 32;
// A step holds the cache as it comes in, as the runtime extends it, and as it is copied out.
constexpr std::uint64_t kCacheCopies = 3;
// A model in 4 bits, with the runtime's packed copy, takes at most about this part of its float32 weights.
constexpr std::uint64_t kSmallerBy = 4;

/// The model with its weights rounded to nearest, which writes nearly as well in a fraction of the memory.
Graph small_writer(const Job& job, const ModelSource& model) {
  const Options plain{.mode = Mode::weights4,
                      .effort = Effort::quick,
                      .no_verify = true,
                      .max_memory = job.options.max_memory,
                      .threads = job.options.threads,
                      .op_library = job.options.op_library};
  return quantize(model, {}, plain, {.stop = job.monitor.stop_token()}).state().artifact.graph;
}

}  // namespace

Data own_text(Job& job, const ModelSource& model, Steps steps) {
  const std::size_t passages = passages_to_write(job.options);
  const FeedContext context = job.feed_context();
  const std::optional<OwnText> author = passages > 0 ? OwnText::of(context) : std::nullopt;
  if (!author) {
    if (passages > 0 && predicts_tokens(job.graph()))
      job.monitor.note(
          "this model cannot write text of its own to be refined on, so it was not refined. Give it some with --data");
    return {};
  }
  const MemoryNeeds needs = job.needs_for_one_run(author->example());
  const std::uint64_t each = kCacheCopies * std::max<std::uint64_t>(author->cache_bytes(), 1);
  std::size_t batch =
      std::clamp<std::uint64_t>(std::max<std::uint64_t>(needs.weights / 10, 300'000'000) / each, 1, kMostRowsAtOnce);
  const bool large = needs.weights > kLargeModelBytes, small = large || needs.least() + each > job.resources.allowed;
  const std::uint64_t held = needs.least() / (small ? kSmallerBy : 1);
  if (held + each > job.resources.allowed) {
    job.monitor.warn(
        "there is too little memory for the model to write its own text, so it was not refined. Give --data");
    return {};
  }
  if (small != large || held + (batch * each) > job.resources.allowed) {
    batch = std::min<std::uint64_t>(batch, (job.resources.allowed - held) / each);
    note_short_memory("the model wrote its text in 4 bits or in smaller batches", job.monitor);
  }
  std::vector<Sample> prompts;
  {
    std::optional<Stage> stage(std::in_place, job.monitor, "Preparing");
    const Session writer(small ? small_writer(job, model) : job.graph(), context.session);
    stage.reset();
    for (const Tokens& passage : author->write(writer, passages, batch))
      prompts.push_back(author->inputs.prompt({passage}));
  }
  release_weights(job.graph());
  platform::trim_heap();
  job.monitor.note(text("there was no data, so the model wrote {} of its own to be refined and checked on",
                        counted(passages, "passage")));
  return data_of(steps == Steps::some ? with_steps(std::move(prompts), context) : std::move(prompts));
}

}  // namespace octile
