#include "judge/segment.h"

#include <algorithm>
#include <cmath>

namespace octile::judging {
namespace {

constexpr std::int64_t kMostPixelClasses = 256, kCoarsestStride = 8;
/// A class with fewer of the pixels than this is a speck, whose IoU is chance.
constexpr double kLeastClassShare = 1e-3;

bool enlarges_maps(const Graph& model) {
  for (NodeId id = 0; id < static_cast<NodeId>(model.node_limit()); ++id) {
    const Node& node = model.node(id);
    if (node.alive() && is_any_of(&node, {"Resize", "Upsample", "ConvTranspose"})) return true;
  }
  return false;
}

/// Most pixels have a clear winner. Heatmaps of keypoints have none, away from their peaks.
bool is_decisive(const Clues& clues, const ScoreHead& head) {
  const ScoreRows rows(head, clues.references.front());
  std::vector<float> logits, margins;
  double squares = 0;
  for (std::size_t position = 0; position < rows.size(); position += (rows.size() / 4096) | 1) {
    if (rows.best(position) < 0) return false;
    rows.read_logits(position, logits);
    std::ranges::sort(logits, std::greater());
    margins.push_back(logits[0] - logits[1]);
    squares += std::pow(logits.front() - logits.back(), 2);
  }
  const double least = 0.04 * std::sqrt(squares / static_cast<double>(margins.size()));
  return 2 * std::ranges::count_if(margins, [&](float margin) { return margin > least; }) > std::ssize(margins);
}

bool is_black_and_white(const Tensor& map) {
  const auto sure = std::ranges::count_if(map.values<float>(), [](float value) { return std::abs(value - 0.5) > 0.4; });
  return static_cast<double>(sure) > 0.8 * static_cast<double>(map.size());
}

bool shows_pixel_scores(const Clues& clues, const ScoreHead& head, MapAxes axes) {
  const std::size_t output = head.output;
  const int given = clues.inputs.image_size(clues.samples.front()).height, made = axes.size(clues.shape(output)).height;
  if (made * kCoarsestStride < given) return false;
  if (head.width == 1) {
    return is_any_of(clues.origin(output), {"Sigmoid", "HardSigmoid"}) &&
           (clues.inputs.channels == 3 || is_black_and_white(clues.references.front()[output]));
  }
  if (is_distribution(clues, head)) return true;
  // Three channels are colours, and a multiple of 8 is features unless the model has a decoder.
  const bool features = head.width % (enlarges_maps(clues.model) ? 32 : 8) == 0;
  return clues.is_linear(output) && head.width != 3 && head.width <= kMostPixelClasses && !features &&
         is_decisive(clues, head);
}

class PixelMeter final : public Meter {
 public:
  explicit PixelMeter(const Segmenter& judge) : judge_(judge) {}

  void add(const Trial& trial) override {
    for (std::int64_t row = 0; row < trial.reference[judge_.head().output].shape().front(); ++row) {
      const std::vector<int> expected = judge_.classes(trial.reference, row), got = judge_.classes(trial.measured, row);
      Fraction &all = pixels_.emplace_back(), &foreground = foreground_.emplace_back();
      for (std::size_t i = 0; i < expected.size(); ++i) {
        const double same = expected[i] == got[i] ? 1 : 0;
        all = {all.above + same, all.below + 1};
        if (expected[i] != 0 || got[i] != 0) foreground = {foreground.above + same, foreground.below + 1};
      }
      overlaps_.add(expected, got);
    }
  }

  TaskFigure figure() const override {
    const Estimate agreement = share_of(pixels_);
    // A mask is mostly background, on which any two models agree.
    if (judge_.is_mask()) {
      TaskFigure figure = figure_of("mask IoU", share_of(foreground_), pixels_.size(), "%");
      figure.others.emplace_back("pixel agreement", agreement.value);
      return figure;
    }
    TaskFigure figure = figure_of("pixel agreement", agreement, pixels_.size(), "%");
    figure.others.emplace_back("mean IoU", overlaps_.mean_iou(std::vector(pixels_.size(), 1), 0, kLeastClassShare));
    figure.poor = judge_.head().form == ScoreHead::Form::labels && agreement.interval.high < kPoorAgreement;
    return figure;
  }

 private:
  const Segmenter& judge_;
  std::vector<Fraction> pixels_, foreground_;
  OverlapTable overlaps_;
};

}  // namespace

void OverlapTable::add(std::span<const int> truth, std::span<const int> found) {
  std::map<int, Fraction>& image = images_.emplace_back();
  for (std::size_t first = 0, end = 0; first < truth.size(); first = end) {
    while (end < truth.size() && truth[end] == truth[first] && found[end] == found[first]) ++end;
    if (truth[first] < 0) continue;
    const auto run = static_cast<double>(end - first);
    image[truth[first]].below += run;
    (truth[first] == found[first] ? image[truth[first]].above : image[found[first]].below) += run;
  }
}

double OverlapTable::mean_iou(std::span<const int> draws, int first_class, double least_share) const {
  std::map<int, Fraction> totals;
  double pixels = 0;
  for (std::size_t i = 0; i < images_.size(); ++i) {
    for (const auto& [label, overlap] : images_[i]) {
      totals[label].above += draws[i] * overlap.above;
      totals[label].below += draws[i] * overlap.below;
      pixels += draws[i] * (overlap.above + overlap.below) / 2;
    }
  }
  double sum = 0, count = 0;
  for (const auto& [label, total] : totals) {
    if (label < first_class || total.below <= least_share * pixels) continue;
    sum += total.above / total.below;
    count += 1;
  }
  return count > 0 ? 100 * sum / count : 100;
}

Segmenter::Segmenter(const Clues& clues, const ScoreHead& head, MapAxes axes) : head_(head), axes_(axes) {
  if (!is_mask()) return;
  for (const Outputs& outputs : clues.references) {
    const auto pixels = static_cast<double>(outputs[head.output].size() * clues.references.size());
    usual_cover_ += mask_errors(outputs, outputs).signal / pixels;
  }
  usual_cover_ = std::max(usual_cover_, kLeastClassShare);
}

ErrorSums Segmenter::mask_errors(const Outputs& reference, const Outputs& measured) const {
  if (head_.form == ScoreHead::Form::probabilities)
    return compare_whole(reference[head_.output], measured[head_.output]);
  const auto squashed = [&](const Outputs& outputs) {
    std::vector<float> shares;
    for (const float logit : outputs[head_.output].values<float>()) shares.push_back(1 / (1 + std::exp(-logit)));
    return shares;
  };
  return compare_values(squashed(reference), squashed(measured));
}

double Segmenter::loss(const Trial& trial) const {
  if (!is_mask()) return score_loss(head_, trial);
  const ErrorSums sums = mask_errors(trial.reference, trial.measured);
  return steady_ratio(sums.noise, sums.signal,
                      usual_cover_ * static_cast<double>(trial.reference[head_.output].size()));
}

std::unique_ptr<Meter> Segmenter::meter() const { return std::make_unique<PixelMeter>(*this); }

std::vector<int> Segmenter::classes(const Outputs& outputs, std::int64_t row) const {
  const ScoreRows scores(head_, outputs);
  const ImageSize sides = size(outputs);
  std::vector<int> best(static_cast<std::size_t>(sides.height) * sides.width);
  for (std::size_t i = 0; i < best.size(); ++i) best[i] = scores.best(row * best.size() + i);
  return best;
}

Answer Segmenter::answer(const Trial& trial) const {
  if (trial.measured[head_.output].size() == 0) return {};
  const ImageSize sides = size(trial.measured);
  const std::vector<int> best = classes(trial.measured, 0);
  return {.mask = Tensor::of({sides.height, sides.width}, std::vector<std::uint8_t>(best.begin(), best.end()))};
}

SharedTaskJudge find_segmenter(const Clues& clues) {
  for (const std::size_t output : clues.outputs_with(Role::signal)) {
    const std::optional<MapAxes> axes = map_axes(clues, output);
    const std::optional<ScoreHead> head = axes ? score_head(clues, output, axes->channel) : std::nullopt;
    if (head && (clues.asked || shows_pixel_scores(clues, *head, *axes)))
      return std::make_shared<Segmenter>(clues, *head, *axes);
  }
  for (const std::size_t output : clues.outputs_with(Role::label)) {
    const std::optional<MapAxes> axes = map_axes(clues, output);
    if (!axes || axes->channels(clues.shape(output)) != 1) continue;
    ScoreHead head = label_head(clues, output);
    head.axis = axes->channel;
    return std::make_shared<Segmenter>(clues, head, *axes);
  }
  return nullptr;
}

}  // namespace octile::judging
