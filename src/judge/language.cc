#include "judge/language.h"

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "graph/convert.h"
#include "kernels/divergence.h"

namespace octile::judging {
namespace {

/// Without other signs, fewer columns than this are features.
constexpr std::int64_t kSureVocabulary = 8192;
/// Half a nat a token is poor, and reads as 15 dB.
constexpr double kLossOfOneNat = 1 / 15.8;
constexpr double kPassageTokens = 32;
constexpr std::size_t kTokensShown = 64;

std::int64_t top_token(std::span<const float> logits) {
  const float* top = logits.data();
  for (const float& logit : logits) top = logit > *top ? &logit : top;
  return std::isnan(*top) ? -1 : top - logits.data();
}

/// Empty unless there is one for each position of the logits.
std::vector<std::int64_t> tokens_behind(const InputForm& inputs, const Sample& sample, const Shape& logits) {
  const Tensor* tokens = find_input(sample, inputs.tokens);
  const bool aligned = tokens != nullptr && logits.size() == 3 && tokens->shape() == Shape{logits[0], logits[1]};
  return aligned ? to_integers(*tokens) : std::vector<std::int64_t>();
}

/// The rows of the table that the tokens are looked up in. 0 if none is found.
std::int64_t table_rows(const Clues& clues) {
  const Graph& model = clues.model;
  std::vector<ValueId> forms = {model.find_value(clues.inputs.tokens)};
  for (std::size_t i = 0; i < forms.size() && forms[i] != kNone; ++i) {
    for (const Use& use : model.value(forms[i]).uses()) {
      const Node& node = model.node(use.node);
      if (is_any_of(&node, {"Reshape", "Cast", "Identity"}) && use.input == 0) forms.push_back(node.output());
      const Tensor* table = node.is("Gather") ? model.constant(node.input(0)) : nullptr;
      if (table != nullptr && table->shape().size() == 2) return table->shape().front();
    }
  }
  return 0;
}

bool shows_token_scores(const Clues& clues, std::size_t output) {
  const Shape& shape = clues.shape(output);
  const bool decodes = std::ranges::count(clues.roles, Role::state) > 0;
  if (shape.back() >= kSureVocabulary) return decodes || (!clues.inputs.tokens.empty() && shape.size() == 3);
  return !clues.inputs.tokens.empty() && shape.back() == table_rows(clues) &&
         (clues.is_linear(output) || mentions(clues.name(output), {"logit"}));
}

class TokenMeter final : public Meter {
 public:
  explicit TokenMeter(const LanguageModel& judge) : judge_(judge) {}

  void add(const Trial& trial) override {
    samples_ += static_cast<std::size_t>(judge_.inputs().batch(trial.sample));
    for (const LanguageModel::Passage& passage : judge_.passages(trial)) {
      agreeing_.push_back({passage.agreeing, passage.tokens});
      total_.tokens += passage.tokens;
      total_.nats += passage.nats;
      total_.predicted += passage.predicted;
      total_.float_surprise += passage.float_surprise;
      total_.surprise += passage.surprise;
    }
  }

  TaskFigure figure() const override {
    TaskFigure figure = figure_of("top-token agreement", share_of(agreeing_), samples_, "%");
    if (total_.tokens > 0) figure.others.emplace_back("KL divergence", total_.nats / total_.tokens);
    if (total_.predicted > 0) {
      figure.others.emplace_back("perplexity", std::exp(total_.surprise / total_.predicted));
      figure.others.emplace_back("float perplexity", std::exp(total_.float_surprise / total_.predicted));
    }
    return figure;
  }

 private:
  const LanguageModel& judge_;
  std::vector<Fraction> agreeing_;
  LanguageModel::Passage total_;
  std::size_t samples_ = 0;
};

}  // namespace

LanguageModel::LanguageModel(const Clues& clues, std::size_t output) : inputs_(clues.inputs) {
  const Shape& shape = clues.shape(output);
  claim_ = {.output = output, .rank = shape.size(), .axis = static_cast<int>(shape.size()) - 1, .size = shape.back()};
  // A masked model gives back most of the tokens that it is shown.
  const std::vector<std::int64_t> tokens = tokens_behind(inputs_, clues.samples.front(), shape);
  const std::span<const float> logits = clues.references.front()[output].values<float>();
  std::size_t echoed = 0;
  for (std::size_t i = 0; i < tokens.size(); ++i)
    echoed += top_token(logits.subspan(i * claim_.size, claim_.size)) == tokens[i] ? 1 : 0;
  predicts_next_token_ = 2 * echoed < tokens.size();
}

std::vector<LanguageModel::Passage> LanguageModel::passages(const Trial& trial) const {
  const Tensor& expected = trial.reference[claim_.output];
  if (expected.size() == 0) return {};
  const std::int64_t width = claim_.size, rows = expected.shape().front();
  const std::int64_t length = static_cast<std::int64_t>(expected.size()) / width / rows;
  const std::vector<bool> used = inputs_.attended(trial.sample, rows, length);
  const std::vector<std::int64_t> tokens = tokens_behind(inputs_, trial.sample, expected.shape());
  std::vector<Passage> passages;
  for (std::int64_t at = 0; at < rows * length; ++at) {
    if (!used[at]) continue;
    if (passages.empty() || passages.back().tokens == kPassageTokens || at % length == 0) passages.emplace_back();
    Passage& passage = passages.back();
    const std::span<const float> a = expected.values<float>().subspan(at * width, width);
    const std::span<const float> b = trial.measured[claim_.output].values<float>().subspan(at * width, width);
    const Divergence divergence = softmax_divergence(a, b);
    passage.tokens += 1;
    passage.agreeing += top_token(a) == top_token(b) ? 1 : 0;
    passage.nats += std::min(divergence.nats, kMostNats);
    if (!predicts_next_token_ || tokens.empty() || (at + 1) % length == 0 || !used[at + 1]) continue;
    const std::int64_t next = tokens[at + 1];
    if (next < 0 || next >= width) continue;
    const bool sound = std::isfinite(divergence.nats);
    passage.predicted += 1;
    passage.float_surprise +=
        std::fmin((sound ? divergence : softmax_divergence(a, a)).reference_norm - a[next], kMostNats);
    passage.surprise += sound ? std::min(divergence.measured_norm - b[next], kMostNats) : kMostNats;
  }
  return passages;
}

double LanguageModel::loss(const Trial& trial) const {
  const Tensor& expected = trial.reference[claim_.output];
  if (expected.size() == 0) return 0;
  const std::int64_t width = claim_.size, rows = expected.shape().front();
  const std::vector<bool> used =
      inputs_.attended(trial.sample, rows, static_cast<std::int64_t>(expected.size()) / width / rows);
  const std::span<const float> a = expected.values<float>(), b = trial.measured[claim_.output].values<float>();
  double nats = 0, tokens = 0;
  for (std::size_t at = 0; at < used.size(); ++at) {
    if (!used[at]) continue;
    nats += std::min(softmax_divergence(a.subspan(at * width, width), b.subspan(at * width, width)).nats, kMostNats);
    tokens += 1;
  }
  return tokens > 0 ? kLossOfOneNat * nats / tokens : 0;
}

std::unique_ptr<Meter> LanguageModel::meter() const { return std::make_unique<TokenMeter>(*this); }

Answer LanguageModel::answer(const Trial& trial) const {
  const Tensor& scores = trial.measured[claim_.output];
  if (scores.size() == 0) return {};
  const std::size_t length = scores.size() / claim_.size / scores.shape().front();
  std::vector<std::string> tokens;
  for (std::size_t at = 0; at < std::min(length, kTokensShown); ++at)
    tokens.push_back(std::to_string(top_token(scores.values<float>().subspan(at * claim_.size, claim_.size))));
  return {.text = joined(tokens, " ")};
}

SharedTaskJudge find_language_model(const Clues& clues) {
  for (const std::size_t output : clues.outputs_with(Role::signal)) {
    const Shape& shape = clues.shape(output);
    if (shape.size() < 2 || shape.size() > 3 || shape.back() < 2 || !clues.keeps_size(output, shape.size() - 1))
      continue;
    if (clues.asked || shows_token_scores(clues, output)) return std::make_shared<LanguageModel>(clues, output);
  }
  return nullptr;
}

}  // namespace octile::judging
