#include <algorithm>

#include "base/fail.h"
#include "base/text.h"
#include "octile/compare.h"
#include "report/summary_text.h"
#include "report/verdict_text.h"

namespace octile {
namespace {

constexpr std::size_t kMostComparedLayers = 10;
constexpr std::size_t kMostClipped = 5;
constexpr std::size_t kMostOperators = 10;

std::string decibel_text(const std::optional<double>& db) { return db ? text("{:.1f}", *db) : "-"; }

void add_layers(std::string& page, const Comparison& comparison) {
  if (comparison.worst_layers.empty()) return;
  page += "\nThe most sensitive layers, in dB of signal over error (lower is worse):\n";
  page += "  at the outputs   alone   accumulated\n";
  for (std::size_t i = 0; i < std::min(comparison.worst_layers.size(), kMostComparedLayers); ++i) {
    const auto layer = std::ranges::find(comparison.layers, comparison.worst_layers[i].node, &LayerError::node);
    if (layer == comparison.layers.end()) continue;
    page += text("  {:>14}  {:>6}  {:>12}   {} ({})\n", decibel_text(layer->effect_db), decibel_text(layer->alone_db),
                 decibel_text(layer->accumulated_db), printable(layer->node), printable(layer->op));
  }
}

void add_clipping(std::string& page, const Comparison& comparison) {
  if (comparison.clipping.empty()) return;
  std::vector<const Clipping*> sites;
  for (const Clipping& site : comparison.clipping) {
    if (site.clipped > 0) sites.push_back(&site);
  }
  std::ranges::stable_sort(sites, std::greater(), &Clipping::clipped);
  page += text("\nValues were clipped at {} of {}{}\n", sites.size(), counted(comparison.clipping.size(), "site"),
               sites.empty() ? "." : ", most of all:");
  sites.resize(std::min(sites.size(), kMostClipped));
  for (const Clipping* site : sites) {
    page += text("  {:>8.3g}%  {}: {:.4g} to {:.4g} seen, {:.4g} to {:.4g} kept\n", 100 * site->clipped,
                 printable(site->tensor), site->seen.low, site->seen.high, site->range.low, site->range.high);
  }
}

std::string time_cell(std::size_t nodes, double ms) { return nodes == 0 ? "-" : text("{:.2f} ms ({})", ms, nodes); }

void add_operators(std::string& page, std::vector<OperatorTime> times) {
  if (times.empty()) return;
  std::ranges::stable_sort(times, std::greater(),
                           [](const OperatorTime& time) { return std::max(time.float_ms, time.quantized_ms); });
  page += text("\nLatency by operator, with the number of nodes:\n  {:>18}  {:>18}\n", "float", "quantized");
  for (std::size_t i = 0; i < std::min(times.size(), kMostOperators); ++i) {
    page += text("  {:>18}  {:>18}   {}\n", time_cell(times[i].float_nodes, times[i].float_ms),
                 time_cell(times[i].quantized_nodes, times[i].quantized_ms), printable(times[i].op));
  }
}

}  // namespace

std::string to_text(const Comparison& comparison) {
  const Verification& check = comparison.verification;
  std::string page =
      text("{} against {}: {}\n\n", printable(comparison.quantized_model), printable(comparison.float_model),
           headline(comparison.float_bytes, comparison.bytes, check, comparison.anything_quantized));
  add_verdict_rows(page, comparison.float_bytes, comparison.bytes, check, comparison.anything_quantized);
  std::string checked = text("on {}, with {}", check.runtime, counted(check.samples, "sample"));
  if (comparison.layer_samples > 0)
    checked += text("; layers with {}, and their effect with {}", comparison.layer_samples, comparison.effect_samples);
  add_rows(page, "Checked", {checked});
  add_layers(page, comparison);
  add_clipping(page, comparison);
  add_operators(page, comparison.operators);
  add_messages(page, comparison.notes, comparison.warnings);
  return page;
}

}  // namespace octile
