#pragma once

#include <cstddef>
#include <optional>
#include <span>

#include "base/monitor.h"
#include "octile/compare.h"
#include "runtime/session.h"

namespace octile {

struct LayerSettings {
  SessionSettings session;
  /// Runs of the model to spend on the layers' effects on the outputs. With fewer than there are layers, stretches of
  /// the network are tried first, and then the likeliest layers in the worst of them.
  std::size_t runs = 0;
  /// How much rescaling a tensor's channels must lower its error to count as equalisation. Absent if there was none.
  std::optional<double> rescaling_gain_db;
};

/// Fills in the comparison's layers, worst layers and clipping. Both models need one opset, and their types inferred.
/// Loads one model at a time, and keeps no whole activation.
void measure_layers(const Graph& floats, const Graph& quantized, std::span<const Sample> samples,
                    const LayerSettings& settings, Monitor& monitor, Comparison& comparison);

}  // namespace octile
