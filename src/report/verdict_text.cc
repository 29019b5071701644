#include "report/verdict_text.h"

#include <algorithm>

#include "base/fail.h"
#include "base/text.h"
#include "verify/grader.h"

namespace octile {
namespace {

constexpr std::size_t kMostOutputs = 4;
/// A gain within this factor of 1 is called none.
constexpr double kNoticeableGain = 1.05;

/// "3.9x smaller", from how many times better the result is.
std::string gain_text(double gain, std::string_view better, std::string_view same, std::string_view worse) {
  if (gain >= kNoticeableGain) return text("{:.1f}x {}", gain, better);
  return gain > 1 / kNoticeableGain || gain <= 0 ? std::string(same) : text("{:.1f}x {}", 1 / gain, worse);
}

std::string milliseconds(double ms) {
  if (ms >= 1000) return text("{:.2f} s", ms / 1000);
  return ms >= 99.95 ? text("{:.0f} ms", ms) : text("{:.3g} ms", ms);
}

std::string speed_text(const Verification& check, double speedup) {
  const Timing timing = check.timing.value_or(Timing());
  const std::string rival = timing.float32_ms ? "float in " + timing.float_type : "float";
  const auto words = [&](double gain) {
    return gain_text(gain, timing.float32_ms ? "faster than " + rival : "faster", "no faster than " + rival,
                     "SLOWER than " + rival);
  };
  const std::string flag = timing.noisy ? " (NOISY timing)" : "";
  if (!timing.decoding) return words(speedup) + flag;
  return text("decoding {}, the prompt {}{}", words(timing.decoding->speedup()), words(speedup), flag);
}

/// The task's loss in decibels, if that is poor. A few samples may keep their answers even so.
std::optional<double> poor_loss_db(const TaskFigure& task) {
  const auto found = std::ranges::find(task.others, kTaskDb, &std::pair<std::string, double>::first);
  return found != task.others.end() && found->second < kPoorDb ? std::optional(found->second) : std::nullopt;
}

std::string poor_prefix(const std::optional<TaskFigure>& task) {
  if (!task || !task->poor) return "";
  const std::optional<double> db = poor_loss_db(*task);
  return db ? text("POOR at {:.1f} {}, ", *db, kTaskDb) : "POOR, ";
}

std::string answers_text(const Verification& check) {
  const std::size_t missing = not_compared(check).size();
  if (missing > 0 && missing == check.outputs.size()) return "outputs NOT compared";
  if (is_unchanged(check)) return "outputs unchanged";
  const std::string figure = check.task ? describe(*check.task) : text("{:.1f} dB SQNR", check.sqnr_db);
  return text("{}{}{}{}", poor_prefix(check.task), figure, check.synthetic ? " on invented samples" : "",
              missing > 0 ? text(", {} NOT compared", counted(missing, "output")) : "");
}

double least_db(const OutputFidelity& output) {
  return output.worst_part.empty() ? output.sqnr_db : std::min(output.sqnr_db, output.worst_part_db);
}

std::string output_line(const OutputFidelity& output) {
  std::string line = output.name + ": ";
  if (!output.worst_part.empty())
    line += text("worst part {}: {:.1f} dB; as a whole ", output.worst_part, output.worst_part_db);
  line += text("{:.1f} dB, cosine {:.4f}", output.sqnr_db, output.cosine);
  if (output.top1_agreement) line += text(", top-1 agrees {:.1f}%", *output.top1_agreement * 100);
  if (output.kl_divergence) line += text(", KL {:.3g} nats", *output.kl_divergence);
  return line;
}

}  // namespace

std::string headline(std::uint64_t float_bytes, std::uint64_t bytes, const std::optional<Verification>& check,
                     bool quantized) {
  std::vector<std::string> parts;
  if (bytes > 0 && float_bytes > 0) {
    const double gain = static_cast<double>(float_bytes) / static_cast<double>(bytes);
    parts.push_back(gain_text(gain, "smaller", "the same size", "larger"));
  }
  if (!check) {
    parts.emplace_back("not verified");
    return joined(parts);
  }
  if (const std::optional<double> speedup = check->speedup(); speedup && quantized)
    parts.push_back(speed_text(*check, *speedup));
  parts.insert(check->task ? parts.begin() : parts.end(), answers_text(*check));
  return joined(parts);
}

bool is_unchanged(const Verification& check) { return check.sqnr_db >= kUnchangedDb && not_compared(check).empty(); }

const OutputFidelity* worst_signal(const Verification& check) {
  const OutputFidelity* worst = nullptr;
  for (const OutputFidelity& output : check.outputs) {
    if (output.compared && output.is_signal && (worst == nullptr || least_db(output) < least_db(*worst)))
      worst = &output;
  }
  return worst;
}

std::vector<std::string> not_compared(const Verification& check) {
  std::vector<std::string> names;
  for (const OutputFidelity& output : check.outputs) {
    if (!output.compared) names.push_back(output.name);
  }
  return names;
}

std::string what_is_poor(const Verification& check) {
  if (!check.task || !check.task->poor) return "";
  std::string figure = describe(*check.task);
  const OutputFidelity* worst = worst_signal(check);
  if (worst == nullptr || least_db(*worst) >= kPoorDb) {
    const std::optional<double> db = poor_loss_db(*check.task);
    if (!db) return figure;
    return text("the scores behind the answers to {} have only {:.1f} {}, with {}", counted(check.samples, "sample"),
                *db, kTaskDb, figure);
  }
  const bool in_part = least_db(*worst) < worst->sqnr_db;
  return text("{}output '{}' has only {:.1f} dB of signal over error{}",
              in_part ? text("the part '{}' of ", worst->worst_part) : "", worst->name, least_db(*worst),
              check.task->name == name_of(Task::signal) ? "" : ", with " + figure);
}

std::vector<std::string> task_lines(const Verification& check) {
  if (!check.task || check.task->samples == 0) return {};
  const TaskFigure& task = *check.task;
  std::vector<std::string> lines = {text("{}, judged by the float model's answers: {}", task.name, describe(task))};
  std::vector<std::string> others;
  for (const auto& [metric, value] : task.others)
    others.push_back(metric == kTaskDb ? text("{:.1f} {}", value, metric) : text("{} {:.4g}", metric, value));
  if (!others.empty()) lines.push_back(joined(others));
  return lines;
}

std::vector<std::string> fidelity_lines(const Verification& check) {
  std::vector<std::string> lines, other_lines, unjudged;
  if (const std::vector<std::string> missing = not_compared(check); !missing.empty())
    lines.push_back(text("{}: NOT compared", listed(missing)));
  std::vector<OutputFidelity> signals;
  for (const OutputFidelity& output : check.outputs) {
    if (!output.compared) continue;
    if (output.is_signal) {
      signals.push_back(output);
    } else if (output.top1_agreement && other_lines.size() < kMostOutputs) {
      other_lines.push_back(text("{}: {:.1f}% agree", output.name, *output.top1_agreement * 100));
    } else {
      unjudged.push_back(output.name);
    }
  }
  std::ranges::stable_sort(signals, {}, least_db);
  for (std::size_t i = 0; i < std::min(signals.size(), kMostOutputs); ++i) lines.push_back(output_line(signals[i]));
  if (signals.size() > kMostOutputs)
    lines.push_back(text("and {}, no worse", counted(signals.size() - kMostOutputs, "more output")));
  lines.insert(lines.end(), other_lines.begin(), other_lines.end());
  if (!unjudged.empty())
    lines.push_back(text("{}: not judged by SQNR, which says little of a cache or a selection", listed(unjudged, 2)));
  return lines;
}

std::vector<std::string> latency_lines(const Verification& check, bool quantized) {
  if (!check.float_ms || !check.quantized_ms) return {};
  if (!quantized) return {text("{}, which is the float model's", milliseconds(*check.float_ms))};
  const auto change = [](double from, double to) { return text("{} -> {}", milliseconds(from), milliseconds(to)); };
  std::vector<std::string> lines = {change(*check.float_ms, *check.quantized_ms)};
  if (!check.timing) return lines;
  const Timing& timing = *check.timing;
  if (timing.decoding) {
    lines[0] += " for the prompt";
    lines.push_back(text("{} for each new token, with {} in the cache",
                         change(timing.decoding->float_ms, timing.decoding->quantized_ms),
                         timing.decoding->cached_tokens));
  }
  if (timing.float32_ms) {
    const bool loses = *check.float_ms * kNoticeableGain <= *check.quantized_ms;
    lines.push_back(text("the runtime computes the float model in {} by default{}", timing.float_type,
                         loses ? ", and then the FLOAT model is the quicker" : ""));
    lines.push_back(text("held to float32 it takes {}, and the result is {}", milliseconds(*timing.float32_ms),
                         gain_text(*timing.float32_ms / *check.quantized_ms, "faster", "no faster", "SLOWER")));
  }
  lines.push_back(text("on {}{}, with a spread of {:.0f}% over {}",
                       counted(static_cast<std::size_t>(timing.threads), "thread"),
                       timing.inputs.empty() ? "" : " at " + timing.inputs, 100 * timing.spread,
                       counted(static_cast<std::size_t>(timing.rounds), "round")));
  if (timing.noisy) lines.push_back(text("NOISY: {}, so do not quote these times", why_noisy(check)));
  return lines;
}

std::string why_noisy(const Verification& check) {
  if (!check.timing || !check.timing->noisy) return "";
  if (check.timing->busy) return "other processes kept the machine busy";
  return text("the speed-up varied by {:.0f}% between rounds", 100 * check.timing->spread);
}

}  // namespace octile
