#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "api/job.h"
#include "backends/saved.h"
#include "data/source.h"
#include "octile/compare.h"
#include "verify/grader.h"

namespace octile {

struct ComparisonState {
  Graph quantized;  ///< the float model, where the result is not ONNX
  std::vector<ChangedSample> changed;
};

/// The feeds of a source, one at a time.
class Feeds {
 public:
  Feeds(std::unique_ptr<Source> source, Monitor& monitor) : source_(std::move(source)), monitor_(monitor) {}

  /// Null at the end.
  const Sample* current();
  void advance() { ++next_; }
  const std::string& label() const { return label_; }
  /// As --samples counts them, which takes a batch for one.
  std::size_t samples_read() const { return samples_; }
  std::size_t rows_read() const { return rows_; }
  const Source& source() const { return *source_; }

 private:
  std::unique_ptr<Source> source_;
  Monitor& monitor_;
  Loaded loaded_;
  std::string label_;
  std::size_t next_ = 0, samples_ = 0, rows_ = 0;
};

struct ComparedOutputs {
  RuntimeFacts runtime;   ///< that the models ran on
  bool quantized = true;  ///< false if the result is the float model again
  Verification verification;
  std::vector<Sample> kept;  ///< an even spread, on which to measure the layers
  std::vector<ChangedSample> changed;
};

/// Streams every feed, of which there is at least one, through both models, then times them in turns.
ComparedOutputs compare_outputs(Job& job, const SavedResult& saved, Feeds& feeds);

/// Runs both models again on the samples that a fresh result was checked on, and keeps the `count` that changed most.
std::vector<ChangedSample> changed_samples(const ResultState& result, std::size_t count, Monitor& monitor);

/// How many runs of the model on such a sample the search for harmful layers may cost. It goes by work and not by
/// time, so that the same inputs give the same answer.
std::size_t affordable_runs(const Graph& prepared, const Sample& sample, Effort effort);

/// Whether a quantized model's channels may have been rescaled.
enum class Equalised { no, possibly, likely };

/// Fills in the comparison's layers and clipping. `quantized` has float ends.
void study_layers(Graph prepared, Graph quantized, std::span<const Sample> samples, Effort effort, Equalised equalised,
                  const Resources& resources, Monitor& monitor, Comparison& comparison);

}  // namespace octile
