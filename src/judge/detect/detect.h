#pragma once

#include <optional>

#include "judge/detect/columns.h"

namespace octile::judging {

/// Which detections are wanted.
struct Cutoff {
  float least_score = 0;
  std::size_t most = 0;
};

/// One image of a feed.
struct Frame {
  std::int64_t index = 0, count = 1;
  ImageSize size;
};

/// The two sums of a detector's loss.
struct DetectionErrors {
  double noise = 0, signal = 0;
};

/// One way of spelling detections.
class DetectorLayout {
 public:
  virtual ~DetectorLayout() = default;

  virtual std::vector<Claim> claims() const = 0;
  /// The surest first, with boxes in shares of the input.
  virtual std::vector<Detection> detections(const Outputs& outputs, const Frame& frame, Cutoff cutoff) const = 0;
  /// Candidate by candidate. Nothing where candidates have no fixed place, so that detections must be matched.
  virtual std::optional<DetectionErrors> errors(const Trial& /*trial*/, const Frame& /*frame*/) const { return {}; }
  /// The number of class columns, a background's included. 0 where the model gives labels.
  virtual int classes() const { return 0; }
  /// Whether class 0 is a background.
  virtual bool starts_with_background() const { return false; }
};

using SharedLayout = std::shared_ptr<const DetectorLayout>;

/// What a score, or a change in one, weighs. Faint candidates count for more than their squares, as they do in mAP.
inline double score_weight(double amount, double level) { return amount * amount / (level + 0.1); }
/// The squared shifts of the four sides, each over the box's size.
double box_shift(const Box& reference, const Box& measured);

class Detector final : public TaskJudge {
 public:
  Detector(const Clues& clues, SharedLayout layout);

  Task task() const override { return Task::detect; }
  std::vector<Claim> claims() const override { return layout_->claims(); }
  double loss(const Trial& trial) const override;
  std::unique_ptr<Meter> meter() const override;
  Answer answer(const Trial& trial) const override;

  const DetectorLayout& layout() const { return *layout_; }
  std::vector<Frame> frames(const Sample& sample) const;
  /// The float model's detections from this score up stand for the truth.
  float sure_score() const { return sure_score_; }

 private:
  DetectionErrors errors(const Trial& trial, const Frame& frame) const;

  SharedLayout layout_;
  InputForm inputs_;
  std::vector<std::string> names_;
  float sure_score_ = 0;
  double usual_signal_ = 0;
};

/// A Detector, or for raw heads a SignalJudge that keeps scores apart from boxes.
SharedTaskJudge find_detector(const Clues& clues);

/// Boxes and scores side by side in one output: YOLOv5 to YOLO11, YOLOX and Ultralytics' RT-DETR.
SharedLayout find_yolo_layout(const Clues& clues);
/// Boxes in one output and scores in another: SSD and DETR.
SharedLayout find_split_layout(const Clues& clues);
/// A list of final detections, after NMS or a TopK in the graph.
SharedLayout find_listed_layout(const Clues& clues);
/// Heads whose boxes need anchors or distributions that the graph does not hold.
SharedTaskJudge find_raw_heads(const Clues& clues);

}  // namespace octile::judging
