#include "refine/measure/simulator.h"

#include <algorithm>
#include <cmath>

#include "base/parallel.h"
#include "format/element.h"
#include "kernels/quantize.h"
#include "plan/scales.h"

namespace octile {
namespace {

/// By source: its switch if it is on.
using Board = std::vector<const Switch*>;

void quantize_and_back(std::span<const float> in, std::span<float> out, const Quantizer& quantizer) {
  if (quantizer.dynamic) {
    const Extremes seen = extremes_of(in);
    const Range range = covering({seen.low, seen.high}, {0, 0});
    const float scale = std::max((range.high - range.low) / 255, 1e-30F);
    return fake_quantize(in, out, scale, static_cast<int>(std::nearbyint(-range.low / scale)), 0, 255);
  }
  element_of(quantizer.type)
      .round_trip(in, {quantizer.scales[0], quantizer.zero_points[0], quantizer.lowest, quantizer.highest}, out);
}

template <typename Apply>
Tap switchable(ValueId value, std::size_t source, Apply apply) {
  return {.value = value, .rewrite = [=](const Activation& in, std::span<float> out, void* context) {
            const Switch* on = context != nullptr ? (*static_cast<const Board*>(context))[source] : nullptr;
            if (on != nullptr) apply(in, out, *on);
          }};
}

Tap noise_tap(const Graph& graph, NodeId id, std::vector<float> deviations, std::size_t source) {
  for (float& deviation : deviations) deviation = std::sqrt(std::max(deviation, 0.0F));
  const bool channels_first = layer_of(graph, id)->is_convolution();
  return switchable(graph.node(id).output(), source, [=](const Activation& in, std::span<float> out, const Switch&) {
    add_noise(in.values, out, deviations, channels_first ? element_count(in.shape.subspan(2)) : 1, source);
  });
}

/// A table's rows are rounded as they are looked up. Each has its own scale, unless `shared` has one for all.
Tap table_tap(ValueId looked_up, const Quantizer& shared, std::size_t source) {
  const float fixed = shared.granularity == Granularity::tensor ? shared.scales[0] : 0;
  return switchable(
      looked_up, source, [fixed, most = shared.highest](const Activation& in, std::span<float> out, const Switch&) {
        const auto width = static_cast<std::size_t>(in.shape.back());
        for (std::size_t at = 0; at < out.size(); at += width) {
          const Extremes row = extremes_of(in.values.subspan(at, width));
          const float scale = fixed > 0 ? fixed : std::max({-row.low, row.high, 1e-30F}) / static_cast<float>(most);
          fake_quantize(in.values.subspan(at, width), out.subspan(at, width), scale, 0, -most, most);
        }
      });
}

}  // namespace

Simulator::Simulator(const Draft& draft, const Placement& placement, std::span<const Sample> samples,
                     const Scorer& scorer, const Target& target, const Resources& resources)
    : samples_(samples),
      workers_(resources.workers),
      scorer_(scorer),
      session_(scorer.with_scored_outputs(draft.graph), resources.session, make_taps(draft, placement, target)),
      reference_(samples.size()) {
  parallel_for(samples.size(), workers_, [&](std::size_t i) { reference_[i] = session_.run(samples[i]); });
}

std::vector<Tap> Simulator::make_taps(const Draft& draft, const Placement& placement, const Target& target) {
  const Graph& graph = draft.graph;
  // Each group is listed just before the first node that reads it, or last.
  std::vector<std::vector<std::size_t>> groups_read(graph.node_limit());
  for (const PlacedSite& site : placement.sites) {
    for (const Use use : site.readers) groups_read[use.node].push_back(site.group);
    if (site.readers.empty()) groups_read[placement.order.back()].push_back(site.group);
  }
  std::vector<Tap> taps;
  std::vector<std::optional<std::size_t>> source_of(placement.groups.size());
  for (const NodeId id : placement.order) {
    for (const std::size_t group : groups_read[id]) {
      if (source_of[group]) continue;
      source_of[group] = sources_.size();
      drafted_.push_back({sources_.size(), group_quantizer(draft, target, placement, placement.groups[group])});
      sources_.push_back({.group = group});
    }
    const Weight* weight = draft.weight_of(id);
    if (weight == nullptr || !draft.is_quantized(*weight)) continue;
    if (is_embedding(graph, graph.node(id)) && !weight->format) {
      taps.push_back(table_tap(graph.node(id).output(), weight_quantizer(draft, target, id, 0), sources_.size()));
    } else if (layer_of(graph, id) && weight->rounded && !weight->rounded->noise.empty()) {
      taps.push_back(noise_tap(graph, id, weight->rounded->noise, sources_.size()));
    } else {
      continue;
    }
    drafted_.push_back({sources_.size()});
    sources_.push_back({.layer = id});
  }
  for (const PlacedSite& site : placement.sites) {
    taps.push_back(switchable(site.value, *source_of[site.group],
                              [](const Activation& in, std::span<float> out, const Switch& on) {
                                quantize_and_back(in.values, out, on.quantizer);
                              }));
    if (!site.produced) taps.back().readers = site.readers;
  }
  return taps;
}

std::vector<double> Simulator::losses(const std::vector<std::vector<Switch>>& trials, Stage& stage) {
  std::vector<double> losses(trials.size());
  parallel_for(trials.size(), workers_, [&](std::size_t index) {
    Board board(sources_.size());
    for (const Switch& on : trials[index]) board[on.source] = &on;
    for (std::size_t i = 0; i < samples_.size(); ++i)
      losses[index] += scorer_.steady_loss(samples_[i], reference_[i], session_.run_borrowed(samples_[i], &board)) /
                       static_cast<double>(samples_.size());
    stage.advance();
  });
  return losses;
}

}  // namespace octile
