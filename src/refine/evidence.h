#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/monitor.h"
#include "calibrate/pass.h"
#include "plan/speed.h"
#include "refine/allowance.h"
#include "refine/measure/scorer.h"
#include "refine/measure/sensitivity.h"
#include "refine/recipe.h"

namespace octile {

/// The kept samples, split once.
struct Samples {
  std::vector<Sample> check;  ///< for the final check
  std::vector<Sample> judge;  ///< decide which changes are kept
  std::vector<Sample> fit;    ///< shape the changes
  bool disjoint = false;      ///< those for the check are in neither of the others
};

/// Where the samples came from. Only `data` is enough to run trials on.
enum class Provenance { data, statistics, noise };

/// Where a walk in parts saves its progress.
struct CheckpointRequest {
  std::filesystem::path path;  ///< empty for nowhere
  bool resume = false;
  std::string model;  ///< the float model's fingerprint
};

/// A draft that repair could have chosen.
struct Alternative {
  std::string name, flags;  ///< as in Candidate
  Draft draft;
};

/// What stays the same for all steps.
struct Circumstances {
  const Recipe& recipe;
  const Target& target;
  const RangeChooser& chooser;
  const Graph& reference;  ///< the float model as the user has it
  Resources resources;
  Provider provider;  ///< that the model's parts run on
  Provenance provenance = Provenance::data;
  Monitor& monitor;
  /// How far the user's metric falls on a quantized model. Set if they limit that.
  std::function<double(const Graph& quantized)> drop_of;
  std::optional<double> measured_speedup;  ///< of the first draft, if it was timed
  CheckpointRequest checkpoint;
};

/// All that steps know of the data: its statistics, its samples, and what trials on them have shown.
class Evidence : public Circumstances {
 public:
  Evidence(Circumstances circumstances, const Graph& prepared, StatisticsData gathered);

  /// Whether there are data and memory to refine with. If not, it tells the user why.
  bool can_refine(const Draft& draft);
  /// The same, and whether there is work to spare for trials.
  bool can_run_trials(const Draft& draft);
  /// Loads and runs the quantized model that the draft stands for.
  Score score(Draft draft);
  /// The same, remembered until `draft_changed`.
  Score score_of_current(const Draft& draft);
  /// Known after the first score.
  const Scorer& scorer() const { return *scorer_; }
  void draft_changed(std::optional<Score> known = {}) { current_ = known; }

  /// Measured on first use. Null where the result is good already, or the work allowed is too little.
  const Survey* survey(const Draft& draft);
  const Survey* survey_if_made() const { return survey_ ? &*survey_ : nullptr; }

  /// For a float model that is loaded to run this many times.
  Resources resources_for(std::size_t runs) const;

  /// The target's costs for the draft's graph, corrected by `measured_speedup`.
  SpeedModel speed_of(const Draft& draft) const;
  /// What those costs make of the draft. Nothing where they had no say in it.
  std::optional<double> expected_speedup(const Draft& draft) const;

  /// By node id: its share of the multiply-adds.
  std::vector<double> product_shares(const Draft& draft) const;

  /// The values that equalising changed and no pass has seen since. The caller's pass must sketch them.
  std::vector<TapRequest> take_stale_values(const Draft& draft);
  /// For a draft that was tried and not kept, puts back the statistics that it made stale.
  void end_trial(bool kept);
  /// Runs the float model over some samples for its taps, which get the index of the sample as their context.
  void run_with_taps(const Graph& graph, std::vector<Tap> taps, std::span<const Sample> fed,
                     const std::function<void(std::size_t)>& after_each = {}) const;

  /// Whether the final check's samples have steered nothing.
  bool is_held_out() const { return steered ? samples.disjoint : statistics.values.empty(); }
  /// For a step that has let the final check's samples decide.
  void spoil_check() {
    steered = true;
    samples.disjoint = false;
  }
  bool is_invented() const { return provenance == Provenance::noise; }
  /// Frees the samples and the float model's answers, and hands on the statistics.
  StatisticsData release();

  StatisticsData statistics;
  Workload workload;
  Allowance allowance;
  Samples samples;
  std::vector<Alternative> alternatives;
  double clipping_db = 0;                    ///< what clipping the ranges gained, if it was tried
  std::optional<double> clip_again_from_db;  ///< the score at which clipping is worth another trial
  bool steered = false;                      ///< a step has used the samples

 private:
  const Graph& prepared_;
  std::size_t kept_;
  std::optional<Scorer> scorer_;
  std::optional<Score> current_;
  std::optional<Survey> survey_;
  decltype(StatisticsData::values) replaced_;
  bool surveyed_ = false, resketched_ = false;
};

}  // namespace octile
