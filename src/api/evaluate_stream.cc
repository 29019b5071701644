#include "api/evaluate_stream.h"

#include <algorithm>

#include "base/fail.h"
#include "base/parallel.h"
#include "calibrate/budget.h"
#include "data/model_inputs.h"
#include "judge/inputs.h"

namespace octile {
namespace {

constexpr std::size_t kFeedsToJudgeBy = 8, kMostBytesToJudgeBy = 64'000'000;
constexpr int kMostLoadingThreads = 8;

}  // namespace

Outputs AnsweredFeed::without_filling(Outputs outputs) const {
  for (Tensor& output : outputs) {
    if (std::ssize(subjects) < batch && !output.shape().empty() && output.shape().front() == batch)
      output = output.rows(0, std::ssize(subjects));
  }
  return outputs;
}

EvaluationStream::EvaluationStream(const Graph& floats, const Runner& runner, const Data& data, const Options& options,
                                   Monitor& monitor)
    : floats_(floats),
      runner_(runner),
      threads_(std::min(allowed_threads(options), kMostLoadingThreads)),
      reads_all_(options.samples.value_or(kAllSamples) == kAllSamples) {
  Options reading = options;
  reading.samples = options.samples.value_or(kAllSamples);
  source_ = open_source(data, floats, reading, monitor);
  if (!load_more()) fail_input("the data holds no sample that could be read. Give --data at least one");
}

void EvaluationStream::enqueue(const Item& item, Loaded loaded) {
  std::deque<judging::Subject> subjects;
  for (const Origin& origin : loaded.origins) {
    for (std::size_t row = 0; row < origin.rows; ++row) subjects.push_back({origin, rows_++});
  }
  for (Sample& sample : loaded.feeds) {
    if (subjects.empty()) break;
    AnsweredFeed feed{.whole = std::move(sample), .label = item.label};
    feed.batch = judging::InputForm(floats_, feed.whole).batch(feed.whole);
    // Where the model has no batch axis, a feed is one sample, whatever its first size.
    const bool batched = std::ssize(subjects) >= feed.batch || ModelInputs(floats_, {}).fixed_batch() > 1;
    if (!batched) feed.batch = 1;
    for (; !subjects.empty() && std::ssize(feed.subjects) < feed.batch; subjects.pop_front())
      feed.subjects.push_back(subjects.front());
    for (const auto& [name, tensor] : feed.whole) feed.sample[name] = feed.without_filling({tensor}).front();
    feed.samples_ended = subjects.empty() ? item.samples : 0;
    waiting_.push_back(std::move(feed));
  }
}

bool EvaluationStream::load_more() {
  for (const std::size_t before = waiting_.size(); waiting_.size() == before;) {
    std::vector<Item> items;
    while (std::ssize(items) < threads_) {
      std::optional<Item> item = source_->next();
      if (!item) break;
      items.push_back(std::move(*item));
    }
    if (items.empty()) return false;
    std::vector<Loaded> loaded(items.size());
    parallel_for(items.size(), threads_, [&](std::size_t i) { loaded[i] = items[i].load_with_origins(); });
    for (std::size_t i = 0; i < items.size(); ++i) enqueue(items[i], std::move(loaded[i]));
  }
  return true;
}

void EvaluationStream::answer(AnsweredFeed& feed) const {
  if (feed.reference.empty()) feed.reference = feed.without_filling(runner_.run(feed.whole));
}

Judge EvaluationStream::judge(const Graph& model, Task task) {
  std::vector<Sample> samples;
  std::vector<Outputs> references;
  for (std::size_t bytes = 0; samples.size() < kFeedsToJudgeBy && bytes < kMostBytesToJudgeBy;) {
    if (samples.size() == waiting_.size() && !load_more()) break;
    AnsweredFeed& feed = waiting_[samples.size()];
    answer(feed);
    samples.push_back(feed.sample);
    references.push_back(feed.reference);
    for (const Tensor& output : feed.reference) bytes += output.bytes().size();
    for (const auto& [name, input] : feed.whole) bytes += input.bytes().size();
  }
  return {model, task, samples, references};
}

std::optional<AnsweredFeed> EvaluationStream::next() {
  if (waiting_.empty() && !load_more()) return std::nullopt;
  AnsweredFeed feed = std::move(waiting_.front());
  waiting_.pop_front();
  answer(feed);
  return feed;
}

}  // namespace octile
