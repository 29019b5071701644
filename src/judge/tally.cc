#include "judge/tally.h"

#include <algorithm>
#include <cmath>

#include "base/fail.h"
#include "judge/findings.h"

namespace octile {

using judging::Role;

struct Tally::State {
  explicit State(Judge given)
      : judge(std::move(given)),
        findings(judge.findings()),
        fidelity(findings.blank),
        main(findings.main->meter()),
        others(findings.others->meter()),
        labels(findings.roles.size()) {}

  Judge judge;
  const judging::Findings& findings;
  Fidelity fidelity;
  std::unique_ptr<judging::Meter> main, others;
  std::vector<judging::Fraction> labels;  // by output
  judging::Fraction main_loss;
};

Tally::Tally(Judge judge) : state_(std::make_unique<State>(std::move(judge))) {}
Tally::Tally(Tally&&) noexcept = default;
Tally& Tally::operator=(Tally&&) noexcept = default;
Tally::~Tally() = default;

double Tally::add(const Sample& sample, const Outputs& reference, const Outputs& measured) {
  State& state = *state_;
  const judging::Findings& findings = state.findings;
  const judging::Findings::Pair pair = findings.paired(reference, measured);
  const judging::Trial trial = pair.trial(sample);
  state.fidelity.add(reference, measured);
  for (const judging::SignalJudge::Watched& watched : findings.all->watched()) {
    if (watched.role != Role::label && watched.role != Role::picks) continue;
    const judging::Fraction same = judging::unchanged_labels(watched, trial);
    state.labels[watched.output].above += same.above;
    state.labels[watched.output].below += same.below;
  }
  if (!pair.fits) return findings.all->loss(trial);
  state.main->add(trial);
  state.others->add(trial);
  const double loss = std::fmin(findings.main->loss(trial), judging::kMostLoss);
  state.main_loss = {state.main_loss.above + loss, state.main_loss.below + 1};
  return loss + findings.others->loss(trial);
}

TaskFigure Tally::figure() const {
  const State& state = *state_;
  TaskFigure figure = state.main->figure();
  figure.name = name_of(state.judge.task());
  if (state.findings.claims.empty()) return figure;
  // The loss varies far less than a count of changed answers, and is not misled by close calls.
  figure.poor |= decibels(state.main_loss.below, state.main_loss.above) < kPoorDb;
  if (const TaskFigure others = state.others->figure(); others.samples > 0) {
    figure.others.emplace_back("SQNR of the other outputs", others.value);
    figure.poor |= others.poor;
  }
  return figure;
}

std::vector<OutputFidelity> Tally::outputs() const {
  std::vector<OutputFidelity> outputs = state_->fidelity.outputs();
  const Task task = state_->judge.task();
  const std::vector<judging::Claim>& claims = state_->findings.claims;
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const bool beside_tokens = task == Task::language && claims.front().output != i;
    outputs[i].is_signal = state_->findings.roles[i] == Role::signal && !beside_tokens;
    if (task == Task::detect || task == Task::embed || !outputs[i].is_signal) outputs[i].top1_agreement.reset();
    if (const judging::Fraction same = state_->labels[i]; same.below > 0)
      outputs[i].top1_agreement = same.above / same.below;
  }
  return outputs;
}

double Tally::sqnr_db() const { return state_->fidelity.sqnr_db(); }

std::string metric_text(double value, const std::string& metric, const std::string& unit) {
  const int decimals = metric == "cosine" || metric == "KL divergence" ? 4 : metric.ends_with("perplexity") ? 2 : 1;
  return text("{:.{}f}{}{}", value, decimals, unit.empty() || unit == "%" ? "" : " ", unit);
}

std::string describe(const TaskFigure& figure) {
  if (figure.samples == 0) return "no output could be compared";
  const std::string value = text("{} {}", figure.metric, metric_text(figure.value, figure.metric, figure.unit));
  const bool open = figure.interval.low < 0 && figure.interval.low == -figure.interval.high;
  if (open) return value + " (too few samples for an interval)";
  return text("{} ({} to {})", value, metric_text(figure.interval.low, figure.metric, ""),
              metric_text(figure.interval.high, figure.metric, ""));
}

}  // namespace octile
