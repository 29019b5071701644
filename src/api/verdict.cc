#include "api/verdict.h"

#include <algorithm>
#include <array>
#include <map>

#include "api/advice.h"
#include "base/fail.h"
#include "base/platform/system.h"
#include "base/text.h"
#include "io/onnx.h"
#include "plan/weight_account.h"
#include "report/verdict_text.h"
#include "report/weights.h"
#include "verify/rules/rules.h"

namespace octile {
namespace {

/// The commonest reason among the float layers, and whether --quantize-all would change it.
std::string main_reason(const Plan& plan, const Options& options) {
  std::map<std::pair<std::string, Cause>, int> counts;
  for (const Decision& decision : plan.decisions) {
    if (decision.layer && !is_integer(decision.precision)) ++counts[{decision.reason, decision.cause}];
  }
  if (counts.empty()) {
    return std::ranges::any_of(plan.decisions, &Decision::layer) ? "the model came with every layer quantized"
                                                                 : "the model has no convolution or matrix product";
  }
  const auto& [reason, cause] =
      std::ranges::max_element(counts, {}, [](const auto& each) { return each.second; })->first;
  const bool by_choice =
      cause == Cause::slower || (cause == Cause::sensitive && !options.min_sqnr && !options.max_drop);
  return by_choice && !options.quantize_all ? reason + ". --quantize-all overrules that" : reason;
}

void warn_of_size(Job& job, const Report& report) {
  constexpr double kMostWideShare = 0.1;
  const auto widest =
      std::ranges::find_if(report.weights, [](const WeightGroup& each) { return !each.reason.empty(); });
  if (const double share = wide_share(report.weights); share > kMostWideShare) {
    job.monitor.warn(
        text("{:.0f}% of the weights keep more than 8 bits. The largest part is {}. 'octile inspect' lists all",
             100 * share, describe(*widest)));
  }
  if (report.bytes <= report.float_bytes || report.weights.empty()) return;
  std::uint64_t constants = 0;
  for (const WeightGroup& group : report.weights) constants += group.bytes;
  job.monitor.warn(
      text("the result is larger than the model: it holds {}, and {} of nodes and notes. Keep the model "
           "as it is, unless the result is faster",
           weights_line(report.weights), size_text(report.bytes - std::min(constants, report.bytes))));
}

void warn_of_what_stayed_float(Job& job, const ResultState& result) {
  const std::string why = main_reason(result.plan, job.options);
  const auto is_ours = [](const Decision& each) {
    return each.layer && each.precision != Precision::floating && each.cause != Cause::inherited;
  };
  if (std::ranges::none_of(result.plan.decisions, is_ours) && result.plan.sites.empty())
    return job.monitor.warn(text("nothing was quantized: {}. See each node's reason with --dry-run", why));
  warn_of_size(job, result.report);
  if (result.report.layers.integer == 0 && job.options.mode < Mode::weights8)
    job.monitor.note(text("no layer computes in integer: {}", why));
  if (!job.target.fully_integer) return;
  std::vector<std::string> names;
  for (const Decision& decision : result.plan.decisions) {
    const bool chosen = decision.cause == Cause::not_float || decision.cause == Cause::excluded ||
                        decision.cause == Cause::requested || decision.cause == Cause::inherited;
    if (decision.precision == Precision::floating && !chosen)
      names.push_back(text("{} ({})", decision.node, decision.op));
  }
  if (names.empty()) return;
  const std::string count = counted(names.size(), "operator");
  if (job.target.half_floats)
    return job.monitor.note(
        text("{} will run in float16: {}. 'octile inspect' gives each reason", count, listed(names)));
  job.monitor.warn(text("{} must stay float: {}. 'octile inspect' gives each reason", count, listed(names, 8)));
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

/// ", but the timing is noisy: ...", or nothing.
std::string noise_caveat(const Verification& checked) {
  const std::string why = why_noisy(checked);
  return why.empty() ? "" : text(", but the timing is noisy: {}", why);
}

void warn_of_slowness(const Verification& checked, Monitor& monitor) {
  // Timing is not finer than this.
  constexpr double kAsFast = 0.97;
  if (!checked.timing) return;
  const Timing& timing = *checked.timing;
  // A decoder spends most of its time on new tokens.
  const double speedup = timing.decoding ? timing.decoding->speedup() : checked.speedup().value_or(1);
  if (speedup >= kAsFast) return;
  monitor.warn(text("the result is slower than float on this machine: {:.2f} times its speed{}{}{}", speedup,
                    timing.decoding ? " when decoding" : "",
                    timing.float32_ms ? text(" in {}, the runtime's default", timing.float_type) : "",
                    noise_caveat(checked)));
}

void check_needs(const Options& options, const Verification& checked) {
  if (const std::vector<std::string> missing = not_compared(checked); options.min_sqnr && !missing.empty()) {
    fail_limit("--min-sqnr cannot be checked, since {} could not be compared. Leave it out, or cut that output off",
               listed(missing));
  }
  if (options.min_sqnr && checked.sqnr_db < *options.min_sqnr) {
    fail_limit("--min-sqnr {} cannot be met: the best result has {:.1f} dB. Lower it{}", *options.min_sqnr,
               checked.sqnr_db,
               options.min_speedup               ? ", or --min-speedup"
               : options.effort == Effort::quick ? ", or use --effort standard"
                                                 : "");
  }
  if (!options.min_speedup) return;
  const std::optional<double> speedup = checked.speedup();
  if (!speedup || !checked.timing)
    fail_limit("--min-speedup cannot be checked, since the result could not be timed on its target");
  if (*speedup >= *options.min_speedup) return;
  const Timing& timing = *checked.timing;
  fail_limit("--min-speedup {} cannot be met: the best result runs at {:.2f} times float's speed{}{}. {}",
             *options.min_speedup, *speedup,
             timing.float32_ms ? text(" in {}, the runtime's default", timing.float_type) : "", noise_caveat(checked),
             timing.noisy ? "Run again on a quiet machine, or lower it" : "Lower it");
}

}  // namespace

void warn_of_answers(const Verification& checked, const std::string& advice, Monitor& monitor) {
  if (const std::vector<std::string> missing = not_compared(checked); !missing.empty()) {
    monitor.warn(text("{} could not be compared, for holding text or no finite number: {}",
                      counted(missing.size(), "output"), listed(missing)));
  }
  if (const std::string fault = what_is_poor(checked); !fault.empty())
    monitor.warn(text("POOR RESULT: {}{}{}", fault, advice.empty() ? "" : ". ", advice));
}

VerifySettings verify_settings(const Job& job, double products) {
  const bool quick = job.options.effort == Effort::quick;
  constexpr std::array kTimingSeconds = {0.03, 0.07, 0.2};  // by effort
  constexpr std::uint64_t kSmallMemory = 200'000'000;
  VerifySettings settings{job.target.runtime, job.resources.session,
                          kTimingSeconds[static_cast<std::size_t>(job.options.effort)]};
  settings.session.threads = threads_for_timing(products, job.resources.threads);
  // The weight-only modes choose their workers for parts of the model.
  if (settings.session.threads == 1 && job.options.mode <= Mode::dynamic) settings.workers = job.resources.workers;
  settings.task = job.options.task;
  settings.load_once = quick && !job.options.min_sqnr;
  settings.spare = job.resources.spare;
  settings.interleave = !quick && job.needs.least() < std::min(kSmallMemory, job.resources.spare);
  settings.in_parts = job.checks_in_parts;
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
  if (!result.artifact.compiled) {
    report.weights = account_for_weights(result.artifact.graph);
    report.needs = job.backend->need_of(result.artifact.graph);
  }
  warn_of_what_stayed_float(job, result);
  if (!result.artifact.compiled) warn_of_broken_rules(job, result.artifact.graph);
  if (report.verification) {
    const Verification& checked = *report.verification;
    check_needs(job.options, checked);
    warn_of_answers(checked, what_is_poor(checked).empty() ? "" : advice_for(job, result), job.monitor);
    warn_of_slowness(checked, job.monitor);
  }
  job.warn_if_over_limit();
  report.notes = job.monitor.notes();
  report.warnings = job.monitor.warnings();
  report.stages = job.monitor.stage_times();
  report.seconds = job.monitor.seconds();
  report.peak_memory = platform::peak_resident_memory();
}

}  // namespace octile
