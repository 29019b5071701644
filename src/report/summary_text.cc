// The summaries that people read.

#include "report/summary_text.h"

#include <algorithm>
#include <map>
#include <tuple>

#include "base/fail.h"
#include "base/text.h"
#include "data/source.h"
#include "judge/fidelity.h"
#include "report/verdict_text.h"
#include "report/weights.h"

namespace octile {
namespace {

constexpr std::size_t kMostLayers = 5;

std::string duration(double seconds) {
  const auto whole = static_cast<long long>(seconds);
  return seconds < 100 ? text("{:.1f} s", seconds) : text("{} min {} s", whole / 60, whole % 60);
}

std::string checked_line(const Verification& check) {
  const char* noun = check.synthetic ? "random sample" : check.held_out ? "held-out sample" : "calibration sample";
  return text("on {}, with {}", check.runtime, counted(check.samples, noun));
}

std::string layers_line(const LayerCounts& layers) {
  const std::string weights = layers.weights_only > 0 ? text("{} weights only, ", layers.weights_only) : "";
  return text("{} integer, {}{} float", layers.integer, weights, layers.floating);
}

std::string widths_line(const std::vector<WidthShare>& widths) {
  std::vector<std::string> parts;
  for (const WidthShare& each : widths) {
    const double percent = 100 * each.share;
    parts.push_back(text("{} in {}{}", percent < 0.05 ? "under 0.1%" : text("{:.1f}%", percent), each.width,
                         each.weight_bits == 4 ? " with 4-bit weights" : ""));
  }
  return "of the multiply-adds, " + joined(parts);
}

std::vector<std::string> compilation_lines(const Compilation& compiled) {
  const std::string who = compiled.compiler + (compiled.chip.empty() ? "" : " for " + compiled.chip);
  if (!compiled.refusal.empty()) return {"REFUSED by " + who};
  const std::string left = compiled.on_cpu.empty() ? "no node" : counted(compiled.on_cpu.size(), "node");
  std::vector lines = {text("by {}, with {} left to the CPU; no device was run", who, left)};
  if (compiled.simulated_db && compiled.expected_db) {
    lines.push_back(text("its simulator gives {:.1f} dB on {}, where octile's check gives {:.1f}",
                         *compiled.simulated_db, counted(compiled.samples, "sample"), *compiled.expected_db));
  }
  return lines;
}

std::string needs_line(const RuntimeNeed& need) {
  return text("{} {} or later{}", need.runtime, need.version, need.reason.empty() ? "" : ", for " + need.reason);
}

std::string samples_line(const Report& report) {
  if (report.samples == 0) return "none";
  std::string line = std::to_string(report.samples);
  if (report.samples_available) line += text(" of {}", *report.samples_available);
  // A few may also be missing because they were unreadable, or because the user asked for fewer.
  const bool at_default_limit = report.samples_available
                                    ? *report.samples_available > kDefaultSamples && report.samples <= kDefaultSamples
                                    : report.samples == kDefaultSamples;
  if (at_default_limit) line += " (--samples all takes all)";
  return line;
}

std::string settings_line(const Report& report) {
  const std::string method = report.method.empty() ? "" : ", method " + report.method;
  return text("target {}, mode {}, effort {}{}", report.target, report.mode, report.effort, method);
}

std::vector<std::string> refinement_lines(const Report& report) {
  std::vector<std::string> lines;
  for (const RefinementOutcome& step : report.refinements) {
    if (step.kept) lines.push_back(step.detail.empty() ? step.name : text("{}: {}", step.name, step.detail));
  }
  if (lines.empty() && !report.refinements.empty()) lines.emplace_back("nothing that was tried helped");
  return lines;
}

void add_candidates(std::string& page, const Report& report) {
  if (report.candidates.empty()) return;
  page += "\nThe choice between speed and fidelity:\n";
  for (const Candidate& each : report.candidates) {
    const std::string figure =
        each.task && each.task->samples > 0 ? text(", {} {:.4g}", each.task->metric, each.task->value) : "";
    page += text("  {:4.2f}x  {:5.1f} dB{}  {}\n", each.speedup, each.sqnr_db, figure,
                 each.flags.empty() ? each.name : each.flags);
  }
}

void add_worst_layers(std::string& page, const Report& report) {
  if (report.warnings.empty() || report.worst_layers.empty()) return;
  page += "\nThe most sensitive layers, by SQNR with only that one quantized (--exclude NAME leaves it float):\n";
  for (std::size_t i = 0; i < std::min(report.worst_layers.size(), kMostLayers); ++i) {
    page += text("  {:5.1f} dB  {}\n", report.worst_layers[i].sqnr_db, printable(report.worst_layers[i].node));
  }
}

/// One node for each operator, precision and reason, named after all that share them.
std::vector<Preview::Node> folded(const std::vector<Preview::Node>& nodes) {
  std::vector<Preview::Node> groups;
  std::vector<std::vector<std::string>> names;
  std::map<std::tuple<std::string, std::string, std::string>, std::size_t> places;
  for (const Preview::Node& node : nodes) {
    const auto [place, added] = places.try_emplace({node.precision, node.op, node.reason}, groups.size());
    if (added) groups.push_back(node);
    names.resize(groups.size());
    names[place->second].push_back(node.name);
  }
  for (std::size_t i = 0; i < groups.size(); ++i) groups[i].name = listed(names[i], 2);
  return groups;
}

void add_nodes(std::string& page, std::vector<Preview::Node> nodes) {
  constexpr std::size_t kWidestColumn = 24, kMostUnfolded = 60;
  const bool folds = nodes.size() > kMostUnfolded;
  page += folds ? text("\nNodes, alike ones together (--json lists all {}):\n", nodes.size()) : "\nNodes:\n";
  if (folds) nodes = folded(nodes);
  std::size_t width = 0;
  for (const Preview::Node& node : nodes) width = std::max(width, std::min(node.op.size(), kWidestColumn));
  for (const Preview::Node& node : nodes) {
    const std::string reason = node.reason.empty() ? "" : text("  ({})", node.reason);
    page += printable(text("  {:<9} {:<{}}  {}{}", node.precision, node.op, width, node.name, reason)) + '\n';
  }
}

}  // namespace

std::string printable(std::string_view name) {
  std::string result;
  for (const char letter : name) {
    const auto code = static_cast<unsigned char>(letter);
    result += code < 0x20 || code == 0x7f ? text("\\u{:04x}", code) : std::string(1, letter);
  }
  return result;
}

void add_rows(std::string& page, std::string_view label, const std::vector<std::string>& lines) {
  for (const std::string& line : lines) {
    page += text("  {:<10}{}\n", label, printable(line));
    label = "";
  }
}

void add_verdict_rows(std::string& page, std::uint64_t float_bytes, std::uint64_t bytes,
                      const std::optional<Verification>& check, bool quantized) {
  if (check) {
    add_rows(page, "Task", task_lines(*check));
    add_rows(page, "Fidelity", fidelity_lines(*check));
  }
  add_rows(page, "Size", {text("{} -> {}", size_text(float_bytes), size_text(bytes))});
  if (check) add_rows(page, "Latency", latency_lines(*check, quantized));
}

void add_messages(std::string& page, const std::vector<std::string>& notes, const std::vector<std::string>& warnings) {
  if (!notes.empty() || !warnings.empty()) page += '\n';
  for (const std::string& note : notes) page += text("Note: {}\n", printable(note));
  for (const std::string& warning : warnings) page += text("Warning: {}\n", printable(warning));
}

std::string to_text(const Report& report) {
  const bool quantized = report.layers.integer + report.layers.weights_only > 0;
  std::string page = text("{}: {}{}\n\n", printable(report.model.empty() ? "model" : report.model),
                          quantized ? "" : "NO LAYER was quantized, ",
                          headline(report.float_bytes, report.bytes, report.verification, quantized));
  add_verdict_rows(page, report.float_bytes, report.bytes, report.verification, quantized);
  std::string layers = layers_line(report.layers);
  if (const std::optional<Verification>& check = report.verification) {
    add_rows(page, "Checked", {checked_line(*check)});
    if (check->integer_layers_run) layers += text("; the runtime ran {} in integer", *check->integer_layers_run);
  }
  if (report.compilation) add_rows(page, "Compiled", compilation_lines(*report.compilation));
  add_rows(page, "Layers", {layers});
  if (!report.widths.empty()) add_rows(page, "Widths", {widths_line(report.widths)});
  if (!report.weights.empty()) add_rows(page, "Weights", {weights_line(report.weights)});
  if (report.needs) add_rows(page, "Needs", {needs_line(*report.needs)});
  add_rows(page, "Samples", {samples_line(report)});
  add_rows(page, "Refined", refinement_lines(report));
  add_rows(page, "Settings", {settings_line(report)});
  add_rows(page, "Took", {text("{}, with a peak of {}", duration(report.seconds), size_text(report.peak_memory))});
  add_messages(page, report.notes, report.warnings);
  add_candidates(page, report);
  add_worst_layers(page, report);
  return page;
}

std::string to_text(const Preview& preview) {
  constexpr std::size_t kMostNames = 8;
  std::string page = text("Dry run for {}: nothing was calibrated or written.\n", printable(preview.target));
  page += '\n';
  add_rows(page, "Layers", {layers_line(preview.layers)});
  add_rows(page, "Memory",
           {text("about {} needed, {} allowed{}{}", size_text(preview.memory_needed), size_text(preview.memory_allowed),
                 preview.memory_needed > preview.memory_allowed ? ": it will NOT fit" : "",
                 preview.shapes_known ? "" : " (open dimensions count as 1, so real data needs more)")});
  if (!preview.rules.empty()) page += "\nRules:\n";
  for (const Preview::Rule& rule : preview.rules) {
    const std::string matched = text("{}: {}", counted(rule.nodes.size(), "node"), listed(rule.nodes, kMostNames));
    page += text("  {} matches {}\n", printable(rule.rule), printable(matched));
  }
  add_nodes(page, preview.nodes);
  return page;
}

}  // namespace octile
