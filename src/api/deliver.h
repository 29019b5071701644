#pragma once

#include <optional>
#include <vector>

#include "api/verdict.h"
#include "refine/evidence.h"

namespace octile {

/// A result that knows its job, and has no plan yet.
std::shared_ptr<ResultState> start_result(Job& job);

/// Where the samples of the final check came from.
struct CheckedOn {
  bool held_out = false;   ///< they steered no refinement
  bool synthetic = false;  ///< there was no data, so they were invented
};

/// The last stages of a job on any target: finish the result, check it and give the verdict.
class Delivery {
 public:
  /// Make it before the quantized weights exist: it may take the float model's answers now, so that the two models
  /// need not be in memory together. `products` is the multiply-adds of one run.
  Delivery(Job& job, std::vector<Sample> samples, double products);

  /// What the target's costs promise, so that the verdict can say where this machine differs.
  void expect_speedup(std::optional<double> speedup) { expected_speedup_ = speedup; }
  /// Needs the result's plan and statistics, and fills in its artifact and the rest of its report.
  void finish(Graph equalised, ResultState& result, CheckedOn checked_on);
  /// Checks and times what repair passed over, and lists it in the report beside the finished result.
  void add_candidates(std::vector<Alternative> alternatives, Report& report) const;

 private:
  Verification simulate(const CompiledModel& compiled) const;

  Job& job_;
  std::optional<Verifier> verifier_;
  std::vector<Sample> samples_;
  double products_;
  std::optional<double> expected_speedup_;
};

}  // namespace octile
