#include "judge/embed.h"

#include <algorithm>
#include <cmath>

namespace octile::judging {
namespace {

constexpr std::int64_t kLeastEmbeddingWidth = 8, kUsualLeastWidth = 128, kUsualWidthStep = 64;

/// The last axis that is longer than 1, so that [batch, width, 1, 1] counts too.
int vector_axis(const Shape& shape) {
  int axis = static_cast<int>(shape.size()) - 1;
  while (axis > 0 && shape[axis] == 1) --axis;
  return axis;
}

/// One less the cosine.
double turn_between(std::span<const float> reference, std::span<const float> measured) {
  const ErrorSums sums = compare_values(reference, measured);
  if (sums.noise == 0) return 0;
  const double norms = std::sqrt(sums.signal * sums.measured);
  return norms > 0 && std::isfinite(sums.noise) ? std::clamp(1 - sums.dot / norms, 0.0, 2.0) : 1;
}

class Embedder final : public TaskJudge {
 public:
  struct Turns {
    double pooled = 0, tokens = 0;
  };

  Embedder(const Clues& clues, std::size_t output) : inputs_(clues.inputs) {
    const Shape& shape = clues.shape(output);
    claim_ = {.output = output, .rank = shape.size(), .axis = vector_axis(shape), .size = shape[vector_axis(shape)]};
  }

  Task task() const override { return Task::embed; }
  std::vector<Claim> claims() const override { return {claim_}; }
  std::unique_ptr<Meter> meter() const override;

  /// Each token counts beside the pooled vector: that varies less, and serves users who pool in another way.
  double loss(const Trial& trial) const override {
    const std::vector<Turns> rows = turns(trial);
    double total = 0;
    for (const Turns& row : rows) total += (row.pooled + row.tokens) / 2 / static_cast<double>(rows.size());
    return total;
  }

  /// For each row. A sequence is pooled by its mean over the tokens that are not padding.
  std::vector<Turns> turns(const Trial& trial) const {
    const Tensor& expected = trial.reference[claim_.output];
    const std::span<const float> a = expected.values<float>(), b = trial.measured[claim_.output].values<float>();
    if (a.empty()) return {};
    const std::int64_t width = claim_.size, rows = claim_.axis > 0 ? expected.shape().front() : 1;
    const std::int64_t length = std::ssize(a) / width / rows;
    const std::vector<bool> used = length > 1 ? inputs_.attended(trial.sample, rows, length) : std::vector(rows, true);
    std::vector<Turns> all;
    for (std::int64_t row = 0; row < rows; ++row) {
      std::vector<float> sum_a(width), sum_b(width);
      double tokens = 0, count = 0;
      for (std::int64_t at = row * length; at < (row + 1) * length; ++at) {
        if (!used[at]) continue;
        tokens += turn_between(a.subspan(at * width, width), b.subspan(at * width, width));
        count += 1;
        for (std::int64_t i = 0; i < width; ++i) {
          sum_a[i] += a[at * width + i];
          sum_b[i] += b[at * width + i];
        }
      }
      if (count > 0) all.push_back({turn_between(sum_a, sum_b), tokens / count});
    }
    return all;
  }

 private:
  Claim claim_;
  InputForm inputs_;
};

class CosineMeter final : public Meter {
 public:
  explicit CosineMeter(const Embedder& judge) : judge_(judge) {}

  void add(const Trial& trial) override {
    for (const Embedder::Turns& row : judge_.turns(trial)) cosines_.push_back(1 - row.pooled);
  }
  TaskFigure figure() const override {
    TaskFigure figure = figure_of("cosine", mean_of(cosines_, {-1, 1}), cosines_.size(), "");
    if (!cosines_.empty()) figure.others.emplace_back("least cosine", std::ranges::min(cosines_));
    return figure;
  }

 private:
  const Embedder& judge_;
  std::vector<double> cosines_;
};

std::unique_ptr<Meter> Embedder::meter() const { return std::make_unique<CosineMeter>(*this); }

bool holds_vectors(const Clues& clues, std::size_t output) {
  const Shape& shape = clues.shape(output);
  const int axis = vector_axis(shape);
  return axis >= 0 && axis <= 2 && shape[axis] > 1 && clues.keeps_size(output, axis);
}

}  // namespace

bool shows_embedding(const Clues& clues, std::size_t output) {
  if (!holds_vectors(clues, output)) return false;
  const Shape& shape = clues.shape(output);
  const int axis = vector_axis(shape);
  const std::int64_t width = shape[axis];
  if (width < kLeastEmbeddingWidth || (axis > 0 && shape[0] != clues.batch())) return false;
  const auto has_unit_length = [&](const Outputs& outputs) {
    const std::span<const float> first = outputs[output].values<float>().first(width);
    return std::abs(compare_values(first, first).signal - 1) < 2e-3;
  };
  const bool normalises = is_any_of(clues.origin(output), {"Div", "Mul", "LpNormalization"});
  if (normalises && std::ranges::all_of(clues.references, has_unit_length)) return true;
  if (mentions(clues.name(output), {"embed", "hidden_state", "pooler"})) return true;
  const bool from_tokens = !clues.inputs.tokens.empty(), from_image = !clues.inputs.image.empty();
  if (from_tokens && axis == 2 && mentions(clues.origin(output) != nullptr ? clues.origin(output)->op : "", {"norm"}))
    return true;
  const bool usual_width = width >= kUsualLeastWidth && width % kUsualWidthStep == 0;
  // A linear head on each patch of an image is more likely a detector's or a recogniser's.
  return usual_width && (from_tokens || (from_image && (axis < 2 || !clues.is_linear(output))));
}

SharedTaskJudge find_embedder(const Clues& clues) {
  std::vector<std::size_t> outputs = clues.outputs_with(Role::signal);
  const auto shows = [&](std::size_t output) { return shows_embedding(clues, output); };
  const bool shown = std::ranges::any_of(outputs, shows);
  std::erase_if(outputs, [&](std::size_t output) {
    return shown || !clues.asked ? !shows(output) : !holds_vectors(clues, output);
  });
  if (outputs.empty()) return nullptr;
  // A model that pools by itself names the result. BERT's "pooler_output" is not that.
  const auto pooled = std::ranges::find_if(outputs, [&](std::size_t output) {
    return clues.shape(output).size() == 2 && mentions(clues.name(output), {"embed"});
  });
  return std::make_shared<Embedder>(clues, pooled != outputs.end() ? *pooled : outputs.front());
}

}  // namespace octile::judging
