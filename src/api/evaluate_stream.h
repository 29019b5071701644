#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "data/source.h"
#include "judge/judge.h"
#include "judge/labels/labels.h"
#include "runtime/session.h"

namespace octile {

/// A feed with the float model's outputs, and the user's sample behind each of its rows.
struct AnsweredFeed {
  /// Drops the rows that only fill a fixed batch.
  Outputs without_filling(Outputs outputs) const;

  Sample whole;   ///< as the models take it
  Sample sample;  ///< without the filling, as are the outputs
  Outputs reference;
  std::vector<judging::Subject> subjects;
  std::int64_t batch = 1;
  std::size_t samples_ended = 0;  ///< for progress
  std::string label;
};

/// One pass over the data, through the float model. It holds a few feeds at a time.
class EvaluationStream {
 public:
  /// Throws if no sample can be read. All arguments must outlive it.
  EvaluationStream(const Graph& floats, const Runner& runner, const Data& data, const Options& options,
                   Monitor& monitor);

  /// These two look ahead, and come before any `next`.
  const Sample& first_sample() const { return waiting_.front().whole; }
  Judge judge(const Graph& model, Task task);

  std::optional<AnsweredFeed> next();
  std::optional<std::size_t> chosen() const { return source_->chosen(); }
  std::optional<std::size_t> available() const { return source_->available(); }
  bool reads_all() const { return reads_all_; }

 private:
  bool load_more();
  void enqueue(const Item& item, Loaded loaded);
  void answer(AnsweredFeed& feed) const;

  const Graph& floats_;
  const Runner& runner_;
  std::unique_ptr<Source> source_;
  int threads_;
  bool reads_all_;
  std::deque<AnsweredFeed> waiting_;
  std::size_t rows_ = 0;
};

}  // namespace octile
