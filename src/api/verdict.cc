#include "api/verdict.h"

#include <algorithm>
#include <map>

#include "base/fail.h"
#include "base/platform/system.h"
#include "base/text.h"
#include "io/onnx.h"
#include "judge/fidelity.h"
#include "verify/rules/rules.h"

namespace octile {
namespace {

constexpr double kPoorDivergence = 0.5;

/// The commonest reason among the float layers.
std::string main_reason(const Plan& plan) {
  std::map<std::string, int> counts;
  for (const Decision& decision : plan.decisions) {
    if (decision.layer && !is_integer(decision.precision)) ++counts[decision.reason];
  }
  if (counts.empty()) return "the model has no convolution or matrix product";
  return std::ranges::max_element(counts, {}, [](const auto& entry) { return entry.second; })->first;
}

void warn_of_what_stayed_float(Job& job, const ResultState& result) {
  const auto is_ours = [](const Decision& each) {
    return each.layer && each.precision != Precision::floating && each.cause != Cause::inherited;
  };
  if (std::ranges::none_of(result.plan.decisions, is_ours)) {
    return job.monitor.warn(
        text("nothing was quantized: {}. See each node's reason with --dry-run", main_reason(result.plan)));
  }
  if (result.report.layers.integer == 0 && job.options.mode < Mode::weights8) {
    job.monitor.note(text("no layer computes in integer: {}. --quantize-all overrules that", main_reason(result.plan)));
  }
  if (!job.target.fully_integer) return;
  std::vector<std::string> names;
  for (const Decision& decision : result.plan.decisions) {
    const bool chosen = decision.cause == Cause::not_float || decision.cause == Cause::excluded ||
                        decision.cause == Cause::requested || decision.cause == Cause::inherited;
    if (decision.precision == Precision::floating && !chosen)
      names.push_back(text("{} ({})", decision.node, decision.op));
  }
  if (!names.empty())
    job.monitor.warn(text("{} must stay float: {}. 'octile inspect' gives each reason",
                          counted(names.size(), "operator"), listed(names, 8)));
}

void warn_of_broken_rules(Job& job, const Graph& quantized) {
  Target target = job.target;
  const auto by_channel = [](const Override& each) { return each.granularity == Granularity::channel; };
  if (std::ranges::any_of(job.options.overrides, by_channel)) target.weights.granularity = Granularity::channel;
  const RuleCheck found = check_rules(quantized, target);
  if (found.violations.empty()) return;
  job.monitor.warn(text("the result breaks {}'s rules in {}, first at '{}': {}. 'octile inspect --target' lists them",
                        target.name, counted(found.violations.size(), "place"), found.violations.front().node,
                        found.violations.front().message));
}

std::string remedy(const Job& job, const Report& report) {
  std::vector<std::string> worst;
  for (const LayerHarm& harm : report.worst_layers) worst.push_back(harm.node);
  const std::string first = job.options.effort == Effort::quick && job.options.mode <= Mode::fixed
                                ? "Try --effort standard, and check"
                                : "Check";
  if (worst.empty())
    return first + " that the data is preprocessed as in training. 'octile compare' shows which layers hurt";
  return text(
      "The worst layers are {}. {} that the data is preprocessed as in training; then try --min-sqnr, or --exclude for "
      "those",
      listed(worst), first);
}

/// What is wrong with the outputs, or empty.
std::string poor_fidelity(std::span<const OutputFidelity> outputs) {
  // A decoder is judged by its tokens: its cached keys and values can differ much and do no harm.
  const auto tokens =
      std::ranges::find_if(outputs, [](const OutputFidelity& each) { return each.kl_divergence.has_value(); });
  if (tokens != outputs.end()) {
    return *tokens->kl_divergence > kPoorDivergence
               ? text("the tokens of output '{}' diverge by {:.2f} nats", tokens->name, *tokens->kl_divergence)
               : "";
  }
  const auto worst = std::ranges::min_element(outputs, {}, &OutputFidelity::sqnr_db);
  if (worst != outputs.end() && worst->sqnr_db < kPoorDb) {
    return text("output '{}' has only {:.1f} dB of signal over error", worst->name, worst->sqnr_db);
  }
  for (const OutputFidelity& output : outputs) {
    if (output.worst_part.empty() || output.worst_part_db >= kPoorPartDb) continue;
    return text("the part '{}' of output '{}' has only {:.1f} dB of signal over error", output.worst_part, output.name,
                output.worst_part_db);
  }
  return "";
}

void warn_of_quality(Job& job, const Report& report) {
  const Verification& checked = *report.verification;
  const std::string fault = checked.synthetic ? "" : poor_fidelity(checked.outputs);
  if (!fault.empty()) job.monitor.warn(text("POOR RESULT: {}. {}", fault, remedy(job, report)));
  // Timing is not finer than this.
  constexpr double kAsFast = 0.97;
  if (checked.speedup().value_or(1) < kAsFast) {
    job.monitor.warn(
        text("the result is slower than float on this machine: {:.2f} times its speed", *checked.speedup()));
  }
}

void check_needs(const Job& job, const Report& report) {
  const Options& options = job.options;
  const Verification& checked = *report.verification;
  if (options.min_sqnr && checked.sqnr_db < *options.min_sqnr) {
    fail_limit("--min-sqnr {} cannot be met: the best result has {:.1f} dB. Lower it{}", *options.min_sqnr,
               checked.sqnr_db,
               options.min_speedup               ? ", or --min-speedup"
               : options.effort == Effort::quick ? ", or use --effort standard"
                                                 : "");
  }
  if (options.min_speedup && !checked.speedup())
    fail_limit("--min-speedup cannot be checked, since the result could not be timed on its target");
  if (options.min_speedup && *checked.speedup() < *options.min_speedup) {
    fail_limit("--min-speedup {} cannot be met: the best result runs at {:.2f} times float's speed. Lower it",
               *options.min_speedup, *checked.speedup());
  }
}

}  // namespace

LayerCounts count_layers(std::span<const Decision> decisions) {
  LayerCounts counts;
  for (const Decision& decision : decisions) {
    if (!decision.layer) continue;
    ++(is_integer(decision.precision)              ? counts.integer
       : decision.precision == Precision::floating ? counts.floating
                                                   : counts.weights_only);
  }
  return counts;
}

VerifySettings verify_settings(const Job& job, double products) {
  const bool quick = job.options.effort == Effort::quick;
  // One thread times a small model most steadily. A large one would take too long so.
  constexpr double kLargeModel = 3e9;
  constexpr std::uint64_t kSmallMemory = 200'000'000;
  VerifySettings settings{job.target.runtime, job.resources.session, quick ? 0.03 : 0.2};
  settings.session.threads = products > kLargeModel ? job.resources.threads : 1;
  settings.interleave = !quick && job.needs.least() < std::min(kSmallMemory, job.resources.spare);
  return settings;
}

void give_verdict(Job& job, ResultState& result) {
  Report& report = result.report;
  report.model = job.original.facts.label;
  report.target = job.target.name;
  report.mode = name_of(job.options.mode);
  report.effort = name_of(job.options.effort);
  report.method = name_of(job.options.method);
  report.float_bytes = job.original.facts.stored_bytes;
  report.bytes =
      result.artifact.compiled ? result.artifact.compiled->bytes().size() : stored_size(result.artifact.graph);
  report.layers = count_layers(result.plan.decisions);
  warn_of_what_stayed_float(job, result);
  if (!result.artifact.compiled) warn_of_broken_rules(job, result.artifact.graph);
  if (report.verification) {
    check_needs(job, report);
    warn_of_quality(job, report);
  }
  job.warn_if_over_limit();
  report.notes = job.monitor.notes();
  report.warnings = job.monitor.warnings();
  report.stages = job.monitor.stage_times();
  report.seconds = job.monitor.seconds();
  report.peak_memory = platform::peak_resident_memory();
}

}  // namespace octile
