#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "backends/backend.h"
#include "judge/fidelity.h"
#include "runtime/session.h"
#include "targets/target.h"

namespace octile {

struct VerifySettings {
  RuntimeFacts runtime;
  SessionSettings session;    ///< its threads are those that the models are timed with
  double timing_seconds = 0;  ///< for each model, beyond the runs that fidelity needs
  /// Hold both models at once and time them in turns, which is fairer on a busy machine but takes more memory.
  bool interleave = false;
};

/// Loads a result on its target's runtime, compares it with the float model and times both.
class Verifier {
 public:
  /// Unless interleaving, runs the float model now and lets it go. `model` and `monitor` must outlive the verifier.
  Verifier(const Graph& model, std::vector<Sample> samples, VerifySettings settings, Monitor& monitor);

  Verification check(const Graph& quantized);
  /// For outputs that were computed elsewhere, such as in a simulator.
  Verification compare(const std::vector<Outputs>& measured);
  const std::vector<Sample>& samples() const { return samples_; }

 private:
  std::unique_ptr<LoadedModel> load(const Graph& graph) const;
  std::unique_ptr<LoadedModel> run_float();
  bool is_timed() const;
  Verification summary(const Fidelity& fidelity) const;

  const Graph& model_;
  std::vector<Sample> samples_;
  VerifySettings settings_;
  Monitor& monitor_;
  std::vector<Outputs> reference_;
  std::string runtime_;
  double float_seconds_ = 0;
};

}  // namespace octile
