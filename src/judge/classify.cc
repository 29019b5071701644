#include "judge/classify.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/text.h"
#include "judge/embed.h"
#include "kernels/divergence.h"

namespace octile::judging {
namespace {

constexpr std::size_t kClassesShown = 5, kSlotsShown = 64;
/// Hidden layers are multiples of this wide, and sets of classes seldom are.
constexpr std::int64_t kHiddenWidthStep = 32;
constexpr std::int64_t kManyClasses = 100;

/// Among many class scores, the best stands out at least as far as chance would have it. Coordinates do not.
bool has_a_peak(const Clues& clues, const ScoreHead& head) {
  if (head.width < kManyClasses) return true;
  double peaks = 0;
  std::vector<float> row;
  for (const Outputs& outputs : clues.references) {
    ScoreRows(head, outputs).read_logits(0, row);
    const auto count = static_cast<double>(row.size());
    const double mean = std::accumulate(row.begin(), row.end(), 0.0) / count;
    double squares = 0;
    for (const float value : row) squares += (value - mean) * (value - mean);
    peaks += (std::ranges::max(row) - mean) / std::sqrt(squares / count);
  }
  return peaks / static_cast<double>(clues.references.size()) > 0.65 * std::sqrt(2 * std::log(head.width));
}

bool mirrors_an_input(const Clues& clues, std::size_t output) {
  return std::ranges::any_of(clues.samples.front(),
                             [&](const auto& input) { return input.second.shape() == clues.shape(output); });
}

bool shows_class_scores(const Clues& clues, const ScoreHead& head, bool one_for_each_sample) {
  const std::size_t output = head.output;
  if (head.width == 1) return one_for_each_sample && is_any_of(clues.origin(output), {"Sigmoid"});
  if (is_distribution(clues, head)) return true;
  if (!one_for_each_sample && clues.inputs.tokens.empty()) return false;
  if (mentions(clues.name(output), {"logit"})) return true;
  if (shows_embedding(clues, output) || head.width % kHiddenWidthStep == 0 || mirrors_an_input(clues, output))
    return false;
  const bool pooled = is_any_of(clues.origin(output), {"GlobalAveragePool", "AveragePool", "ReduceMean"});
  return (clues.is_linear(output) || (pooled && head.width >= kManyClasses)) && has_a_peak(clues, head);
}

/// [classes], [batch, classes] with any axes of size 1, or [batch, positions, classes].
std::optional<ScoreHead> class_scores_in(const Clues& clues, std::size_t output) {
  const Shape& shape = clues.shape(output);
  if (shape.empty() || (shape.size() > 1 && shape[0] != clues.batch() && !clues.asked)) return std::nullopt;
  int axis = static_cast<int>(shape.size()) - 1;
  while (axis > 1 && shape[axis] == 1) --axis;
  const auto values = static_cast<std::int64_t>(element_count(shape));
  if (shape.size() == 1 && values == clues.batch()) axis = -1;
  const bool one_for_each_sample = values == clues.batch() * (axis < 0 ? 1 : shape[axis]);
  if (!one_for_each_sample && shape.size() > 3) return std::nullopt;
  if (!one_for_each_sample && shape.size() != 3 && !clues.asked) return std::nullopt;
  const std::optional<ScoreHead> head = score_head(clues, output, axis);
  return head && (clues.asked || shows_class_scores(clues, *head, one_for_each_sample)) ? head : std::nullopt;
}

class ClassMeter final : public Meter {
 public:
  explicit ClassMeter(const Classifier& judge) : judge_(judge) {}

  void add(const Trial& trial) override {
    const std::size_t first = agreeing_.size();
    const auto rows = static_cast<std::size_t>(judge_.inputs().batch(trial.sample));
    agreeing_.resize(first + rows);
    std::vector<float> a, b;
    for (const ScoreHead& head : judge_.heads()) {
      const ScoreRows expected(head, trial.reference), got(head, trial.measured);
      const std::vector<bool> used = judge_.used_positions(head, trial);
      for (std::size_t position = 0; position < expected.size(); ++position) {
        if (position < used.size() && !used[position]) continue;
        Fraction& row = agreeing_[first + position * rows / expected.size()];
        row.above += expected.best(position) == got.best(position) ? 1 : 0;
        row.below += 1;
        if (head.form == ScoreHead::Form::labels) continue;
        expected.read_logits(position, a);
        got.read_logits(position, b);
        nats_.above += std::min(softmax_divergence(a, b).nats, kMostNats);
        nats_.below += 1;
      }
    }
  }

  TaskFigure figure() const override {
    TaskFigure figure = figure_of("top-1 agreement", share_of(agreeing_), agreeing_.size(), "%");
    if (nats_.below > 0) figure.others.emplace_back("KL divergence", nats_.above / nats_.below);
    // Scores tell a close call from real harm, which bare labels cannot.
    figure.poor = nats_.below == 0 && figure.interval.high < kPoorAgreement;
    return figure;
  }

 private:
  const Classifier& judge_;
  std::vector<Fraction> agreeing_;
  Fraction nats_;
};

}  // namespace

std::vector<Claim> Classifier::claims() const {
  std::vector<Claim> claims;
  for (const ScoreHead& head : heads_) claims.push_back(head.claim());
  return claims;
}

std::vector<bool> Classifier::used_positions(const ScoreHead& head, const Trial& trial) const {
  const Shape& shape = trial.reference[head.output].shape();
  const bool by_token = head.form == ScoreHead::Form::labels ? shape.size() == 2 : head.axis == 2 && shape.size() == 3;
  return by_token && shape[1] > 1 ? inputs_.attended(trial.sample, shape[0], shape[1]) : std::vector<bool>();
}

double Classifier::loss(const Trial& trial) const {
  double total = 0;
  for (const ScoreHead& head : heads_) total += score_loss(head, trial, used_positions(head, trial));
  return total / std::sqrt(heads_.size());
}

std::unique_ptr<Meter> Classifier::meter() const { return std::make_unique<ClassMeter>(*this); }

Answer Classifier::answer(const Trial& trial) const {
  const ScoreHead& head = heads_.front();
  const ScoreRows rows(head, trial.measured);
  const std::size_t slots = rows.size() / static_cast<std::size_t>(inputs_.batch(trial.sample));
  Answer answer;
  if (slots != 1 || head.form == ScoreHead::Form::labels) {
    std::vector<std::string> labels;
    for (std::size_t i = 0; i < std::min(slots, kSlotsShown); ++i) labels.push_back(class_label(names_, rows.best(i)));
    answer.text = joined(labels, " ");
    return answer;
  }
  if (rows.best(0) < 0) return answer;
  std::vector<float> logits;
  rows.read_logits(0, logits);
  const double norm = softmax_divergence(logits, logits).reference_norm;
  std::vector<int> order(logits.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](int index) { return logits[index]; });
  order.resize(std::min(order.size(), kClassesShown));
  for (const int index : order) {
    const float probability = std::min(static_cast<float>(std::exp(logits[index] - norm)), 1.0F);
    answer.classes.push_back({class_label(names_, index), probability});
  }
  return answer;
}

SharedTaskJudge find_classifier(const Clues& clues) {
  std::vector<ScoreHead> heads;
  for (const std::size_t output : clues.outputs_with(Role::signal)) {
    const std::optional<ScoreHead> head = class_scores_in(clues, output);
    // With --task classify, any vector would fit, so further heads must show that they are scores.
    if (head && (heads.empty() || !clues.asked || shows_class_scores(clues, *head, true))) heads.push_back(*head);
  }
  if (heads.empty()) {
    for (const std::size_t output : clues.outputs_with(Role::label)) {
      const bool chosen = clues.asked || is_any_of(clues.origin(output), {"ArgMax", "ArgMin"});
      if (chosen && clues.shape(output).size() <= 2) heads.push_back(label_head(clues, output));
    }
  }
  return heads.empty() ? nullptr : std::make_shared<Classifier>(clues, std::move(heads));
}

}  // namespace octile::judging
