#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "backends/backend.h"
#include "verify/grader.h"
#include "verify/in_parts.h"
#include "verify/timing.h"

namespace octile {

/// The float model's outputs are held for no more samples than reach this size, given the spare memory.
inline std::uint64_t room_for_references(std::uint64_t spare) {
  return std::clamp<std::uint64_t>(spare / 2, 1, 64'000'000);
}

struct VerifySettings {
  RuntimeFacts runtime;
  SessionSettings session;    ///< its threads are those that the models are timed with
  double timing_seconds = 0;  ///< for each model, beyond the runs that fidelity needs
  int workers = 1;            ///< samples at once, among those runs that are not timed
  /// Hold both models at once and time them in turns, which is fairer on a busy machine but takes more memory.
  bool interleave = false;
  Task task = Task::automatic;
  /// Check a result that is slow to load as it is timed, and not once more held to float32.
  bool load_once = false;
  std::uint64_t spare = std::numeric_limits<std::uint64_t>::max();  ///< bytes of memory
  bool in_parts = false;                                            ///< neither model is ever loaded whole
};

/// Loads a result on its target's runtime, compares it with the float model and times both.
class Verifier {
 public:
  /// Unless interleaving, runs the float model now and lets it go. `model` and `monitor` must outlive the verifier.
  Verifier(const Graph& model, std::vector<Sample> samples, VerifySettings settings, Monitor& monitor);

  /// A result in which nothing `changed` gets the float model's time, since any difference would be noise.
  Verification check(const Graph& quantized, bool changed = true);
  /// For outputs that were computed elsewhere, such as in a simulator.
  Verification compare(const std::vector<Outputs>& measured) const;

 private:
  Contestant contestant(const Graph& graph) const;
  Contestant run_float();
  Verification check_in_parts(const Graph& quantized) const;
  /// Hands over the outputs for each sample in order, until `take` returns false. Runs are timed for a `side`.
  void run_samples(const Contestant& contestant, std::optional<Timer::Side> side, const std::optional<Decoder>& decoder,
                   const std::function<bool(std::size_t, Outputs)>& take);

  const Graph& model_;
  std::vector<Sample> samples_;
  VerifySettings settings_;
  Monitor& monitor_;
  std::vector<Outputs> reference_;
  std::optional<Judge> judge_;
  std::optional<Decoder> decoder_;  // if the result is to run a token at a time
  RunInParts floats_in_parts_;
  std::optional<Timer> timer_;  // absent where the runtime's speed says nothing about the target
};

/// If `runtime` refuses even the float model, this warns and replaces it by the simulated one.
std::unique_ptr<LoadedModel> load_float_model(const Graph& model, RuntimeFacts& runtime, const SessionSettings& session,
                                              Monitor& monitor);

/// Notes it if the result loses much by the narrower floats that its runtime computes in by default. `in_float32` is
/// its loss on `sample` when held to float32.
void note_narrowing(const Judge& judge, const Sample& sample, const Outputs& reference, double in_float32,
                    const LoadedModel& by_default, const Timing& timing, Monitor& monitor);

}  // namespace octile
