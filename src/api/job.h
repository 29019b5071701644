#pragma once

#include <optional>
#include <string>

#include "api/memory.h"
#include "backends/backend.h"
#include "base/monitor.h"
#include "calibrate/budget.h"
#include "feed/feeds.h"
#include "octile/inputs.h"
#include "octile/options.h"
#include "octile/quantize.h"
#include "plan/scopes/scopes.h"
#include "prepare/prepare.h"
#include "rewrite/rewrite.h"
#include "targets/target.h"

namespace octile {

/// What every stage of one call works from: checked options, and the model read, scoped and prepared.
class Job {
 public:
  /// `fuse` and `exposes` are as in PrepareSettings.
  Job(const ModelSource& model, Options checked, const Control& control, bool fuse = true, bool exposes = true);

  /// The prepared model, with preprocessing baked in if that was asked for.
  const Graph& graph() const { return baked_ ? *baked_ : prepared_.graph; }
  /// `graph()` after the rewrites for speed: the model that plans apply to.
  const Rewritten& rewritten() const { return rewritten_; }
  /// Makes those rewrites, in place of any earlier ones. It spares the nodes that the user's rules bind.
  void rewrite(std::vector<std::string> names);
  const HalfFloats& halves() const { return prepared_.halves; }
  /// What results are compared with: the user's own model, unless the result takes other inputs.
  const Graph& reference() const { return baked_ ? *baked_ : original; }
  /// The options as the data source must read them for `graph()`.
  Options data_options() const;
  /// Of the user's model. Reads every weight the first time.
  const std::string& fingerprint();

  /// The data with text and sound turned into feeds for `graph()`.
  Data feeds(const Data& data, Steps steps);
  FeedContext feed_context();
  MemoryNeeds needs_for_one_run(const Sample& sample);

  /// Chooses `resources`, or throws a limit error. `sample` sizes open dimensions, and may be null.
  void fit_in_memory(const Sample* sample, const Holdings& holdings);
  void warn_if_over_limit() { peak_.warn_if_over(options.max_memory, monitor); }
  /// Throws if preparing or rewriting changed what the model computes.
  void check_preparation(const Sample& sample);

  const std::filesystem::path path;  ///< empty for a model given as bytes
  const Options options;
  Monitor monitor;
  const Target target;
  const Backend* backend = &backend_for(target);  ///< a caller may put in one with settings of its own
  const bool exposes_layers;
  Graph original;
  Scopes scopes;
  MemoryNeeds needs;
  Resources resources;
  bool checks_in_parts = false;

 private:
  PeakWatch peak_;
  Prepared prepared_;
  std::optional<Graph> baked_;
  Rewritten rewritten_;
  std::string fingerprint_;
};

/// Every stage after reading and preparing.
Result quantize_job(Job& job, const Data& data);

}  // namespace octile
