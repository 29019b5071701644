// The summaries that people read.

#include "report/summary_text.h"

#include <algorithm>

#include "base/fail.h"
#include "base/text.h"
#include "judge/fidelity.h"
#include "data/source.h"

namespace octile {
namespace {

constexpr std::size_t kMostOutputs = 4;
constexpr std::size_t kMostLayers = 5;

std::string duration(double seconds) {
  const auto whole = static_cast<long long>(seconds);
  return seconds < 100 ? text("{:.1f} s", seconds) : text("{} min {} s", whole / 60, whole % 60);
}

/// "3.9x smaller", from how many times better the result is.
std::string ratio(double gain, std::string_view better, std::string_view same, std::string_view worse) {
  if (gain >= 1.05) return text("{:.1f}x {}", gain, better);
  return gain > 1 / 1.05 || gain <= 0 ? std::string(same) : text("{:.1f}x {}", 1 / gain, worse);
}

std::string output_line(const OutputFidelity& output) {
  std::string line = text("{}: {:.1f} dB, cosine {:.4f}", output.name, output.sqnr_db, output.cosine);
  if (output.top1_agreement) line += text(", top-1 agrees {:.1f}%", *output.top1_agreement * 100);
  if (output.kl_divergence) line += text(", KL {:.3g} nats", *output.kl_divergence);
  if (!output.worst_part.empty()) line += text("; worst part {}: {:.1f} dB", output.worst_part, output.worst_part_db);
  return line;
}

std::string checked_line(const Verification& check) {
  const char* noun = check.synthetic ? "random sample" : check.held_out ? "held-out sample" : "calibration sample";
  return text("on {}, with {}", check.runtime, counted(check.samples, noun));
}

std::string layers_line(const LayerCounts& layers) {
  const std::string weights = layers.weights_only > 0 ? text("{} weights only, ", layers.weights_only) : "";
  return text("{} integer, {}{} float", layers.integer, weights, layers.floating);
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

void add_messages(std::string& page, const Report& report) {
  if (!report.notes.empty() || !report.warnings.empty()) page += '\n';
  for (const std::string& note : report.notes) page += text("Note: {}\n", printable(note));
  for (const std::string& warning : report.warnings) page += text("Warning: {}\n", printable(warning));
  if (report.warnings.empty() || report.worst_layers.empty()) return;
  page += "\nThe most harmful layers, by SQNR with only that one quantized (--exclude NAME leaves it float):\n";
  for (std::size_t i = 0; i < std::min(report.worst_layers.size(), kMostLayers); ++i) {
    page += text("  {:5.1f} dB  {}\n", report.worst_layers[i].sqnr_db, printable(report.worst_layers[i].node));
  }
}

void add_nodes(std::string& page, const std::vector<Preview::Node>& nodes) {
  constexpr std::size_t kWidestColumn = 24;
  std::size_t width = 0;
  for (const Preview::Node& node : nodes) width = std::max(width, std::min(node.op.size(), kWidestColumn));
  page += "\nNodes:\n";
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

std::string milliseconds(double ms) {
  if (ms >= 1000) return text("{:.2f} s", ms / 1000);
  return ms >= 99.95 ? text("{:.0f} ms", ms) : text("{:.3g} ms", ms);
}

std::string verdict(std::uint64_t float_bytes, std::uint64_t bytes, const std::optional<Verification>& check) {
  std::vector<std::string> parts;
  if (bytes > 0 && float_bytes > 0) {
    const double gain = static_cast<double>(float_bytes) / static_cast<double>(bytes);
    parts.push_back(ratio(gain, "smaller", "the same size", "larger"));
  }
  if (!check) {
    parts.emplace_back("not verified");
    return joined(parts);
  }
  if (const std::optional<double> speedup = check->speedup()) {
    parts.push_back(ratio(*speedup, "faster", "no faster than float", "SLOWER than float"));
  }
  parts.push_back(check->sqnr_db >= kUnchangedDb ? "outputs unchanged" : text("{:.1f} dB SQNR", check->sqnr_db));
  return joined(parts);
}

std::vector<std::string> fidelity_lines(const Verification& check) {
  std::vector<OutputFidelity> outputs = check.outputs;
  std::ranges::stable_sort(outputs, {}, &OutputFidelity::sqnr_db);
  std::vector<std::string> lines;
  for (std::size_t i = 0; i < std::min(outputs.size(), kMostOutputs); ++i) lines.push_back(output_line(outputs[i]));
  if (outputs.size() > kMostOutputs) {
    lines.push_back(text("and {}, no worse", counted(outputs.size() - kMostOutputs, "more output")));
  }
  return lines;
}

std::string to_text(const Report& report) {
  const char* nothing = report.layers.integer + report.layers.weights_only == 0 ? "NO LAYER was quantized, " : "";
  std::string page = text("{}: {}{}\n\n", printable(report.model.empty() ? "model" : report.model), nothing,
                          verdict(report.float_bytes, report.bytes, report.verification));
  add_rows(page, "Size", {text("{} -> {}", size_text(report.float_bytes), size_text(report.bytes))});
  std::string layers = layers_line(report.layers);
  if (const std::optional<Verification>& check = report.verification) {
    if (check->float_ms && check->quantized_ms) {
      add_rows(page, "Latency", {text("{} -> {}", milliseconds(*check->float_ms), milliseconds(*check->quantized_ms))});
    }
    add_rows(page, "Fidelity", fidelity_lines(*check));
    add_rows(page, "Checked", {checked_line(*check)});
    if (check->integer_layers_run) layers += text("; the runtime ran {} in integer", *check->integer_layers_run);
  }
  add_rows(page, "Layers", {layers});
  add_rows(page, "Samples", {samples_line(report)});
  add_rows(page, "Refined", refinement_lines(report));
  add_rows(page, "Settings", {settings_line(report)});
  add_rows(page, "Took", {text("{}, with a peak of {}", duration(report.seconds), size_text(report.peak_memory))});
  add_messages(page, report);
  return page;
}

std::string to_text(const Preview& preview) {
  constexpr std::size_t kMostNames = 8;
  std::string page = text("Dry run for {}: nothing was calibrated or written.\n", printable(preview.target));
  add_nodes(page, preview.nodes);
  if (!preview.rules.empty()) page += "\nRules:\n";
  for (const Preview::Rule& rule : preview.rules) {
    const std::string matched = text("{}: {}", counted(rule.nodes.size(), "node"), listed(rule.nodes, kMostNames));
    page += text("  {} matches {}\n", printable(rule.rule), printable(matched));
  }
  page += '\n';
  add_rows(page, "Layers", {layers_line(preview.layers)});
  add_rows(page, "Memory",
           {text("about {} needed, {} allowed{}{}", size_text(preview.memory_needed), size_text(preview.memory_allowed),
                 preview.memory_needed > preview.memory_allowed ? ": it will NOT fit" : "",
                 preview.shapes_known ? "" : " (open dimensions count as 1, so real data needs more)")});
  return page;
}

}  // namespace octile
