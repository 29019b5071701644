#include "judge/detect/detect.h"

#include <algorithm>
#include <cmath>

#include "judge/detect/average_precision.h"

namespace octile::judging {
namespace {

/// The score from which detectors usually report.
constexpr float kUsualThreshold = 0.25F;
constexpr std::size_t kMostDetections = 100;
/// A smaller box's shifts are measured against this share of the input.
constexpr double kLeastBoxSide = 0.02;
constexpr double kSameObjectIou = 0.5;

/// Pairs each detection with the one of its class that overlaps it most. One with no partner costs a changed answer,
/// and its score as far as that lies above the end of the other list, off which it may just have dropped.
DetectionErrors matched_errors(const std::vector<Detection>& expected, const std::vector<Detection>& got,
                               float least_score) {
  const bool full = expected.size() == got.size();
  const auto unmatched = [&](const Detection& each, const std::vector<Detection>& other) {
    const double above = std::max(each.score - (full ? other.back().score : least_score), 0.0F);
    return score_weight(above, each.score / 2) + kLossOfOneChange / 2 * score_weight(each.score, each.score);
  };
  DetectionErrors errors;
  std::vector<bool> taken(got.size());
  for (const Detection& each : expected) {
    const double weight = score_weight(each.score, each.score);
    errors.signal += weight;
    std::optional<std::size_t> partner;
    double most = kSameObjectIou;
    for (std::size_t i = 0; i < got.size(); ++i) {
      const double overlap = !taken[i] && got[i].label == each.label ? iou(each.box, got[i].box) : 0;
      if (overlap <= most) continue;
      most = overlap;
      partner = i;
    }
    if (!partner) {
      errors.noise += unmatched(each, got);
      continue;
    }
    taken[*partner] = true;
    const Detection& other = got[*partner];
    errors.noise += score_weight(each.score - other.score, (each.score + other.score) / 2) +
                    weight * box_shift(each.box, other.box);
  }
  for (std::size_t i = 0; i < got.size(); ++i) errors.noise += taken[i] ? 0 : unmatched(got[i], expected);
  return errors;
}

Cutoff cutoff_below(float sure_score) { return {sure_score / 5, kMostDetections}; }

class DetectionMeter final : public Meter {
 public:
  explicit DetectionMeter(const Detector& judge) : judge_(judge) {}

  void add(const Trial& trial) override {
    for (const Frame& frame : judge_.frames(trial.sample)) {
      std::vector<TrueBox> truth;
      for (const Detection& each :
           judge_.layout().detections(trial.reference, frame, {judge_.sure_score(), kMostDetections}))
        truth.push_back({each.box, each.label});
      const std::vector<Detection> found =
          judge_.layout().detections(trial.measured, frame, cutoff_below(judge_.sure_score()));
      invents_ |= !found.empty() && found.front().score > judge_.sure_score();
      precision_.add(truth, found);
    }
  }

  TaskFigure figure() const override {
    const std::string metric = "mAP against float";
    if (precision_.objects() == 0)
      return figure_of(metric, {invents_ ? 0.0 : 100.0, {0, 100}}, precision_.images(), "");
    AveragePrecision ranked = precision_;
    ranked.rank();
    const double whole = ranked.mean(std::vector(ranked.images(), 1));
    Estimate estimate = bootstrap(ranked.images(), {0, 100}, [&](std::span<const int> draws) {
      // A draw of images that hold no object says nothing.
      const double mean = ranked.mean(draws);
      return mean > 0 ? mean : whole;
    });
    // Resampling cannot show a miss that has not happened yet.
    const Interval by_count = wilson_interval(estimate.value / 100, static_cast<double>(ranked.objects()));
    estimate.interval.low = std::min(estimate.interval.low, by_count.low);
    TaskFigure figure = figure_of(metric, estimate, ranked.images(), "");
    figure.others = {{"mAP50 against float", ranked.mean(std::vector(ranked.images(), 1), 1)},
                     {"float's detections", static_cast<double>(ranked.objects())}};
    return figure;
  }

 private:
  const Detector& judge_;
  AveragePrecision precision_;
  bool invents_ = false;
};

}  // namespace

double box_shift(const Box& reference, const Box& measured) {
  const auto square = [](double value) { return value * value; };
  const double shift = (square(reference.left - measured.left) + square(reference.right - measured.right)) /
                           square(std::max(reference.width(), kLeastBoxSide)) +
                       (square(reference.top - measured.top) + square(reference.bottom - measured.bottom)) /
                           square(std::max(reference.height(), kLeastBoxSide));
  // A box that has left its object is lost, however far it went.
  return std::isfinite(reference.area()) ? std::fmin(shift, 1.0) : 0;
}

Detector::Detector(const Clues& clues, SharedLayout layout)
    : layout_(std::move(layout)), inputs_(clues.inputs), names_(clues.class_names) {
  float surest = 0;
  for (std::size_t i = 0; i < clues.samples.size(); ++i) {
    const std::vector<Detection> best =
        layout_->detections(clues.references[i], frames(clues.samples[i]).front(), {0, 1});
    if (!best.empty()) surest = std::max(surest, best.front().score);
  }
  // On data that holds none of the model's objects, its best guesses still show what changed.
  sure_score_ = surest > 0 ? std::min(kUsualThreshold, surest / 2) : kUsualThreshold;
  for (std::size_t i = 0; i < clues.samples.size(); ++i) {
    const Trial same{clues.samples[i], clues.references[i], clues.references[i]};
    usual_signal_ += errors(same, frames(clues.samples[i]).front()).signal / static_cast<double>(clues.samples.size());
  }
  usual_signal_ = std::max(usual_signal_, score_weight(sure_score_, sure_score_));
}

std::vector<Frame> Detector::frames(const Sample& sample) const {
  ImageSize size = inputs_.image_size(sample);
  // With no image to measure by, boxes in pixels are taken for those of a usual one.
  if (size.height == 0 || size.width == 0) size = {512, 512};
  std::vector<Frame> frames;
  for (std::int64_t i = 0; i < inputs_.batch(sample); ++i) frames.push_back({i, inputs_.batch(sample), size});
  return frames;
}

DetectionErrors Detector::errors(const Trial& trial, const Frame& frame) const {
  if (const std::optional<DetectionErrors> in_place = layout_->errors(trial, frame)) return *in_place;
  const Cutoff cutoff = cutoff_below(sure_score_);
  return matched_errors(layout_->detections(trial.reference, frame, cutoff),
                        layout_->detections(trial.measured, frame, cutoff), sure_score_);
}

double Detector::loss(const Trial& trial) const {
  double total = 0;
  for (const Frame& frame : frames(trial.sample)) {
    const DetectionErrors sums = errors(trial, frame);
    total += steady_ratio(sums.noise, sums.signal, usual_signal_) / static_cast<double>(frame.count);
  }
  return total;
}

std::unique_ptr<Meter> Detector::meter() const { return std::make_unique<DetectionMeter>(*this); }

Answer Detector::answer(const Trial& trial) const {
  Answer answer;
  for (const Detection& each :
       layout_->detections(trial.measured, frames(trial.sample).front(), {sure_score_, kMostDetections})) {
    if (!std::isfinite(each.box.area())) continue;
    const auto inside = [](double side) { return static_cast<float>(std::clamp(side, 0.0, 1.0)); };
    answer.boxes.push_back({inside(each.box.left), inside(each.box.top), inside(each.box.right),
                            inside(each.box.bottom), each.score, class_label(names_, each.label)});
  }
  return answer;
}

SharedTaskJudge find_detector(const Clues& clues) {
  for (const auto find : {find_listed_layout, find_split_layout, find_yolo_layout}) {
    if (SharedLayout layout = find(clues)) return std::make_shared<Detector>(clues, std::move(layout));
  }
  return find_raw_heads(clues);
}

}  // namespace octile::judging
