#include "judge/signal.h"

#include <algorithm>
#include <cmath>
#include <iterator>

namespace octile::judging {
namespace {

/// A state's error reaches later answers, but much of it never does.
constexpr double kStateWeight = 0.1;

using Watched = SignalJudge::Watched;

bool is_discrete(Role role) { return role == Role::label || role == Role::picks; }

bool has_both(const Watched& watched, const Trial& trial) {
  return trial.reference[watched.output].defined() && trial.measured[watched.output].defined();
}

/// The last of each `stride` values, largest first. NaN counts as infinite.
std::vector<float> sorted_values(std::span<const float> values, std::size_t stride) {
  std::vector<float> sorted;
  for (std::size_t i = stride - 1; i < values.size(); i += stride)
    sorted.push_back(std::isnan(values[i]) ? INFINITY : values[i]);
  std::ranges::sort(sorted, std::greater());
  return sorted;
}

/// Of each part, then of the whole. Selected things are compared in order of size, as far as both models have them.
std::vector<ErrorSums> errors_of(const Watched& watched, const Tensor& reference, const Tensor& measured) {
  if (watched.role == Role::selected) {
    std::vector<float> a = sorted_values(reference.values<float>(), 1), b = sorted_values(measured.values<float>(), 1);
    const std::size_t most = std::max(a.size(), b.size()), common = std::min(a.size(), b.size());
    ErrorSums sums = compare_values(std::span(a).first(common), std::span(b).first(common));
    if (common == 0 && most > 0) sums = {.signal = 1, .noise = kLossOfOneChange};
    return {sums};
  }
  std::vector<ErrorSums> sums;
  if (reference.shape() == measured.shape()) sums = compare_parts(watched.parts, reference, measured);
  sums.resize(watched.parts.size());
  sums.push_back(compare_whole(reference, measured));
  return sums;
}

/// The mean over the parts, or the whole's if that is worse.
double signal_loss(const Watched& watched, const Trial& trial) {
  const Tensor& reference = trial.reference[watched.output];
  const std::vector<ErrorSums> sums = errors_of(watched, reference, trial.measured[watched.output]);
  const auto ratio = [&](std::size_t i) {
    return steady_ratio(sums[i].noise, sums[i].signal, watched.usual_power[i] * static_cast<double>(reference.size()));
  };
  double parts = 0;
  for (std::size_t i = 0; i < watched.parts.size(); ++i) {
    if (sums[i].signal > 0) parts += ratio(i) / static_cast<double>(watched.parts.size());
  }
  return std::max(parts, ratio(watched.parts.size()));
}

class SignalMeter final : public Meter {
 public:
  explicit SignalMeter(const SignalJudge& judge) : judge_(judge), series_(judge.watched().size()) {}

  void add(const Trial& trial) override {
    Fraction labels;
    bool compared = false;
    for (std::size_t i = 0; i < series_.size(); ++i) {
      const Watched& watched = judge_.watched()[i];
      if (watched.role == Role::state || !has_both(watched, trial)) continue;
      compared = true;
      if (is_discrete(watched.role)) {
        const Fraction same = unchanged_labels(watched, trial);
        labels = {labels.above + same.above, labels.below + same.below};
        continue;
      }
      const std::vector<ErrorSums> sums =
          errors_of(watched, trial.reference[watched.output], trial.measured[watched.output]);
      series_[i].resize(sums.size());
      for (std::size_t part = 0; part < sums.size(); ++part)
        series_[i][part].push_back({sums[part].signal, sums[part].noise});
    }
    if (labels.below > 0) labels_.push_back(labels);
    if (compared) samples_ += static_cast<std::size_t>(judge_.inputs().batch(trial.sample));
  }

  TaskFigure figure() const override {
    std::optional<Estimate> worst;
    bool poor = false;
    for (const std::vector<std::vector<Fraction>>& parts : series_) {
      for (const std::vector<Fraction>& part : parts) {
        const bool whole = &part == &parts.back();
        if (!whole && std::ranges::all_of(part, [](Fraction each) { return each.above == 0; })) continue;
        const Estimate estimate = decibels_of(part);
        poor |= estimate.value < (whole ? kPoorDb : kPoorPartDb);
        if (!worst || estimate.value < worst->value) worst = estimate;
      }
    }
    const Estimate agreement = share_of(labels_);
    TaskFigure figure = worst              ? figure_of("SQNR of the worst part", *worst, samples_, "dB")
                        : !labels_.empty() ? figure_of("label agreement", agreement, samples_, "%")
                                           : figure_of("nothing compared", {}, 0, "");
    if (worst && !labels_.empty()) figure.others.emplace_back("label agreement", agreement.value);
    figure.poor = poor || (!labels_.empty() && agreement.interval.high < kPoorAgreement);
    return figure;
  }

 private:
  const SignalJudge& judge_;
  std::vector<std::vector<std::vector<Fraction>>> series_;  // by output, part and sample
  std::vector<Fraction> labels_;
  std::size_t samples_ = 0;
};

}  // namespace

Fraction unchanged_labels(const Watched& watched, const Trial& trial) {
  if (!has_both(watched, trial)) return {};
  const Tensor &reference = trial.reference[watched.output], &measured = trial.measured[watched.output];
  const std::span<const float> a = reference.values<float>(), b = measured.values<float>();
  std::size_t same = 0;
  if (watched.role == Role::label) {
    for (std::size_t i = 0; i < std::min(a.size(), b.size()); ++i) same += a[i] == b[i] ? 1 : 0;
  } else {
    // A TopK picks for each row apart.
    const bool by_row = watched.stride == 1 && reference.shape() == measured.shape() && reference.shape().size() > 1;
    const std::size_t rows = by_row && !a.empty() ? a.size() / reference.shape().back() : 1;
    for (std::size_t row = 0; row < rows; ++row) {
      const auto picks = [&](std::span<const float> all) {
        return sorted_values(all.subspan(row * (all.size() / rows), all.size() / rows), watched.stride);
      };
      std::vector<float> shared;
      std::ranges::set_intersection(picks(a), picks(b), std::back_inserter(shared), std::greater());
      same += shared.size();
    }
  }
  const std::size_t count = std::max(a.size(), b.size()) / watched.stride;
  return {static_cast<double>(same), static_cast<double>(count)};
}

SignalJudge::SignalJudge(const Clues& clues, std::span<const std::size_t> outputs, Task task,
                         std::vector<std::vector<OutputPart>> parts)
    : task_(task), inputs_(clues.inputs) {
  parts.resize(clues.roles.size());
  for (const std::size_t output : outputs) {
    if (clues.roles[output] == Role::unreadable) continue;
    Watched& watched = watched_.emplace_back(Watched{.output = output, .role = clues.roles[output]});
    const ValueId id = clues.model.outputs()[output];
    if (is_any_of(clues.model.producer(id), {"NonMaxSuppression"})) watched.stride = 3;
    if (is_discrete(watched.role)) continue;
    if (watched.role == Role::signal)
      watched.parts = parts[output].empty() ? joined_parts(clues.model, id) : parts[output];
    watched.usual_power.resize(watched.parts.size() + 1);
    for (const Outputs& each : clues.references) {
      if (each[output].size() == 0) continue;
      const std::vector<ErrorSums> sums = errors_of(watched, each[output], each[output]);
      const auto count = static_cast<double>(each[output].size() * clues.references.size());
      for (std::size_t i = 0; i < sums.size(); ++i) watched.usual_power[i] += sums[i].signal / count;
    }
  }
}

double SignalJudge::loss(const Trial& trial) const {
  Fraction answers, states;
  for (const Watched& watched : watched_) {
    if (!has_both(watched, trial)) continue;
    Fraction& sum = watched.role == Role::state ? states : answers;
    sum.below += 1;
    if (!is_discrete(watched.role)) {
      sum.above += signal_loss(watched, trial);
    } else if (const Fraction same = unchanged_labels(watched, trial); same.below > 0) {
      sum.above += kLossOfOneChange * (1 - same.above / same.below);
    }
  }
  // A sum would make many good outputs read as one bad one, and a mean would hide one bad output among many.
  return answers.above / std::sqrt(std::max(answers.below, 1.0)) +
         kStateWeight * states.above / std::max(states.below, 1.0);
}

std::unique_ptr<Meter> SignalJudge::meter() const { return std::make_unique<SignalMeter>(*this); }

}  // namespace octile::judging
