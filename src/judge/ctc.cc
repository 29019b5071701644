#include "judge/ctc.h"

#include <algorithm>
#include <numeric>
#include <sstream>

#include "judge/scores.h"

namespace octile::judging {
namespace {

constexpr std::int64_t kLeastFrames = 8, kLeastSymbols = 5;
constexpr double kLeastBlankShare = 0.25;

using Transcript = std::vector<int>;

std::size_t edit_distance(const Transcript& from, const Transcript& to) {
  std::vector<std::size_t> costs(to.size() + 1);
  std::iota(costs.begin(), costs.end(), 0);
  for (const int symbol : from) {
    std::size_t diagonal = costs[0]++;
    for (std::size_t i = 1; i < costs.size(); ++i) {
      const std::size_t replaced = diagonal + (symbol == to[i - 1] ? 0 : 1);
      diagonal = std::exchange(costs[i], std::min({replaced, costs[i] + 1, costs[i - 1] + 1}));
    }
  }
  return costs.back();
}

/// The best symbol of each frame, for each row.
std::vector<Transcript> best_paths(const ScoreHead& head, bool time_first, const Outputs& outputs) {
  const ScoreRows scores(head, outputs);
  const Shape& shape = outputs[head.output].shape();
  std::vector<Transcript> paths(shape[time_first ? 1 : 0]);
  for (std::size_t at = 0; at < scores.size(); ++at)
    paths[time_first ? at % shape[1] : at / shape[1]].push_back(scores.best(at));
  return paths;
}

class Recogniser final : public TaskJudge {
 public:
  Recogniser(const Clues& clues, const ScoreHead& head, bool time_first, int blank)
      : head_(head), time_first_(time_first), blank_(blank) {
    // PaddleOCR's exports list their symbols, one on each line, between the blank and a space.
    std::istringstream lines(clues.metadata("character"));
    for (std::string line; std::getline(lines, line);) symbols_.push_back(line);
    if (symbols_.empty()) return;
    if (blank == 0) symbols_.insert(symbols_.begin(), "");
    symbols_.emplace_back(" ");
  }

  Task task() const override { return Task::ctc; }
  std::vector<Claim> claims() const override { return {head_.claim()}; }
  double loss(const Trial& trial) const override { return score_loss(head_, trial); }
  std::unique_ptr<Meter> meter() const override;

  Answer answer(const Trial& trial) const override {
    Answer answer;
    const std::vector<Transcript> rows = decoded(trial.measured);
    for (const int symbol : rows.empty() ? Transcript() : rows.front())
      answer.text += (symbols_.empty() && !answer.text.empty() ? " " : "") + class_label(symbols_, symbol);
    return answer;
  }

  std::vector<Transcript> decoded(const Outputs& outputs) const {
    std::vector<Transcript> rows = best_paths(head_, time_first_, outputs);
    for (Transcript& row : rows) {
      row.erase(std::unique(row.begin(), row.end()), row.end());
      std::erase(row, blank_);
    }
    return rows;
  }

 private:
  ScoreHead head_;
  bool time_first_;
  int blank_;
  std::vector<std::string> symbols_;
};

class TranscriptMeter final : public Meter {
 public:
  explicit TranscriptMeter(const Recogniser& judge) : judge_(judge) {}

  void add(const Trial& trial) override {
    const std::vector<Transcript> expected = judge_.decoded(trial.reference), got = judge_.decoded(trial.measured);
    for (std::size_t row = 0; row < expected.size(); ++row) {
      const std::size_t length = std::max(expected[row].size(), got[row].size());
      const std::size_t edits = edit_distance(expected[row], got[row]);
      symbols_.push_back({static_cast<double>(length - edits), static_cast<double>(length)});
      same_ += edits == 0 ? 1 : 0;
    }
  }

  TaskFigure figure() const override {
    TaskFigure figure = figure_of("character agreement", share_of(symbols_), symbols_.size(), "%");
    if (!symbols_.empty())
      figure.others.emplace_back("identical texts", 100 * same_ / static_cast<double>(symbols_.size()));
    return figure;
  }

 private:
  const Recogniser& judge_;
  std::vector<Fraction> symbols_;
  double same_ = 0;
};

std::unique_ptr<Meter> Recogniser::meter() const { return std::make_unique<TranscriptMeter>(*this); }

/// How a symbol is used over all frames. A blank is common and comes before other symbols, while padding only follows.
struct BlankSigns {
  double share = 0;
  bool comes_first = false;
};

BlankSigns signs_of(const Clues& clues, const ScoreHead& head, bool time_first, int symbol) {
  BlankSigns signs;
  double frames = 0;
  for (const Outputs& outputs : clues.references) {
    for (const Transcript& path : best_paths(head, time_first, outputs)) {
      const auto count = std::ranges::count(path, symbol);
      signs.comes_first |= path.front() == symbol || count < path.end() - std::ranges::find(path, symbol);
      signs.share += static_cast<double>(count);
      frames += static_cast<double>(path.size());
    }
  }
  signs.share /= frames;
  return signs;
}

}  // namespace

SharedTaskJudge find_ctc_recogniser(const Clues& clues) {
  for (const std::size_t output : clues.outputs_with(Role::signal)) {
    const Shape& shape = clues.shape(output);
    if (shape.size() != 3 || shape[2] < 2) continue;
    const bool time_first = shape[0] != clues.batch() && shape[1] == clues.batch();
    const std::optional<ScoreHead> head = score_head(clues, output, 2);
    if (!head) continue;
    const int last = static_cast<int>(shape[2]) - 1;
    const BlankSigns of_first = signs_of(clues, *head, time_first, 0),
                     of_last = signs_of(clues, *head, time_first, last);
    const BlankSigns& signs = of_last.share > of_first.share ? of_last : of_first;
    const bool shown = clues.inputs.tokens.empty() && shape[time_first ? 0 : 1] >= kLeastFrames &&
                       shape[2] >= kLeastSymbols && signs.share >= kLeastBlankShare && signs.comes_first &&
                       (is_distribution(clues, *head) || (clues.is_linear(output) && signs.share < 1));
    if (shown || clues.asked)
      return std::make_shared<Recogniser>(clues, *head, time_first, &signs == &of_last ? last : 0);
  }
  return nullptr;
}

}  // namespace octile::judging
