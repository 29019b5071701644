#pragma once

// How much a layer's rounding harms the model, judged at the end of the part that it lies in.

#include <span>
#include <vector>

#include "base/monitor.h"
#include "runtime/session.h"

namespace octile {

struct Probe {
  ValueId value = kNone;
  std::span<const float> pattern;  ///< the noise's variance for each channel, up to a factor; empty for even
};

/// Whether the first output holds the scores of tokens, and alone counts, by their KL divergence.
enum class Harm { to_values, to_tokens };

/// For each probe: the relative error of the part's outputs, for each unit of mean variance of noise in its value.
/// Errors are relative row by row, so that a few huge rows do not decide. Takes one run of the part for each probe.
/// If `stream` names some inputs, errors are given as the relative noise in those that would do as much harm, which
/// puts the model's outputs on a par with the values that earlier parts hand on.
std::vector<double> noise_gains(const Graph& part, std::span<const Probe> probes, std::span<const Sample> samples,
                                std::span<const std::string> stream, Harm harm, const SessionSettings& settings,
                                int workers, const Monitor& monitor);

}  // namespace octile
