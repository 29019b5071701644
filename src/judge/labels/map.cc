#include <algorithm>
#include <array>

#include "base/fail.h"
#include "base/text.h"
#include "judge/detect/detect.h"
#include "judge/findings.h"
#include "judge/labels/box_labels.h"
#include "judge/labels/geometry.h"

namespace octile::judging {
namespace {

constexpr Cutoff kValidationCutoff = {0.01F, 1000};
/// COCO's ids run from 1 to 90 without these, and detectors with 80 classes close the gaps.
constexpr std::array kUnusedCocoIds = {12, 26, 29, 30, 45, 66, 68, 69, 71, 83};

/// One way in which the labels' categories may stand for the model's classes.
struct Numbering {
  std::string description;
  std::map<int, int> classes;  // by id; empty if ids are classes
  std::vector<AveragePrecision> precisions;
};

std::vector<Numbering> possible_numberings(const std::map<int, std::string>& categories, const DetectorLayout& layout,
                                           std::span<const std::string> names) {
  const int columns = layout.classes(), first = layout.starts_with_background() ? 1 : 0;
  if (categories.empty()) return {{}};
  std::vector<Numbering> all;
  const auto offer = [&](std::string description, auto class_of) {
    Numbering numbering{std::move(description)};
    for (const auto& [id, name] : categories) {
      const int index = class_of(id, name, static_cast<int>(numbering.classes.size()));
      if (index < 0 || (columns > 0 && index >= columns)) return;
      numbering.classes[id] = index;
    }
    if (std::ranges::count(all, numbering.classes, &Numbering::classes) == 0) all.push_back(std::move(numbering));
  };
  offer("by their names", [&](int, const std::string& name, int) {
    const auto found = std::ranges::find(names, lower_case(name), lower_case);
    return found == names.end() ? -1
                                : static_cast<int>(found - names.begin()) + (std::ssize(names) < columns ? first : 0);
  });
  if (!all.empty()) return all;
  offer("in the order of their ids", [&](int, const std::string&, int place) { return place + first; });
  if (!all.empty() && std::ssize(categories) + first == columns) return all;
  offer("as COCO's 80 classes", [&](int id, const std::string&, int) {
    const auto gaps = std::ranges::count_if(kUnusedCocoIds, [&](int gap) { return gap < id; });
    return id < 1 || id > 90 ? -1 : id - 1 - static_cast<int>(gaps) + first;
  });
  offer("with ids as class numbers", [](int id, const std::string&, int) { return id; });
  offer("with ids as class numbers from 1", [](int id, const std::string&, int) { return id > 0 ? id - 1 : -1; });
  return all;
}

class MapMetric final : public TrueMetric {
 public:
  explicit MapMetric(const MetricSetup& setup)
      : TrueMetric(setup),
        detector_(dynamic_cast<const Detector&>(*setup.judge.findings().main)),
        labels_(open_box_labels(path_, monitor_)),
        geometry_(setup),
        numberings_(
            possible_numberings(labels_->categories(), detector_.layout(), setup.judge.findings().class_names)) {
    if (numberings_.empty()) {
      fail_input("'{}' has {} categories, but the model has only {} classes. Give the labels of its own classes",
                 utf8(path_), labels_->categories().size(), detector_.layout().classes());
    }
    for (Numbering& numbering : numberings_) numbering.precisions.resize(setup.models);
  }

  void add(const LabelledFeed& feed) override {
    const std::vector<Frame> frames = detector_.frames(feed.sample);
    for (std::size_t row = 0; row < std::min(frames.size(), feed.subjects.size()); ++row) {
      const Subject& subject = feed.subjects[row];
      const std::optional<LabelledImage> image = labels_->find(subject);
      if (!count(subject, image.has_value())) continue;
      const ImageSize size = measuring_size(*image, subject, frames[row]);
      const Box extent = geometry_.extent_in_input(subject);
      const auto x = [&](double share) { return (share - extent.left) / extent.width() * size.width; };
      const auto y = [&](double share) { return (share - extent.top) / extent.height() * size.height; };
      for (std::size_t model = 0; model < feed.outputs.size(); ++model) {
        std::vector<Detection> found =
            detector_.layout().detections(feed.outputs[model], frames[row], kValidationCutoff);
        for (Detection& each : found)
          each.box = {x(each.box.left), y(each.box.top), x(each.box.right), y(each.box.bottom)};
        for (Numbering& numbering : numberings_)
          numbering.precisions[model].add(numbered(image->objects, numbering, subject), found, image->id);
      }
    }
  }

 private:
  ImageSize measuring_size(const LabelledImage& image, const Subject& subject, const Frame& frame) const {
    const bool ready = subject.origin.image.height == 0;
    const ImageSize seen = ready ? frame.size : subject.origin.image;
    if (image.size.height <= 0 || image.size.width <= 0) return seen;
    if (image.size == ImageSize{1, 1} || same_proportions(image.size, seen)) return image.size;
    fail_input("'{}' says that '{}' is {}x{}, but it is {}x{}. {}", utf8(path_), utf8(subject.origin.file),
               image.size.height, image.size.width, seen.height, seen.width,
               ready ? "Give the images themselves as --data, so that boxes can be placed on them"
                     : "If it was labelled unturned, add --ignore-exif");
  }

  std::vector<TrueBox> numbered(std::vector<TrueBox> objects, const Numbering& numbering,
                                const Subject& subject) const {
    const DetectorLayout& layout = detector_.layout();
    for (TrueBox& object : objects) {
      const int label = object.label;
      object.label =
          numbering.classes.empty() ? label + (layout.starts_with_background() ? 1 : 0) : numbering.classes.at(label);
      if (layout.classes() == 0 || object.label < layout.classes()) continue;
      fail_input("'{}' gives '{}' an object of class {}, which the model does not have. Classes count from 0",
                 utf8(path_), utf8(subject.origin.file), label);
    }
    return objects;
  }

  std::vector<ModelEvaluation> results() override {
    const std::vector<int> once(samples(), 1);
    for (Numbering& numbering : numberings_) std::ranges::for_each(numbering.precisions, &AveragePrecision::rank);
    const Numbering& chosen = *std::ranges::max_element(
        numberings_, {}, [&](const Numbering& numbering) { return numbering.precisions.front().mean(once); });
    const AveragePrecision& base = chosen.precisions.front();
    if (base.objects() == 0)
      fail_input("'{}' has no object in any of the samples. Give the labels that belong to --data", utf8(path_));
    if (numberings_.size() > 1)
      monitor_.note(
          text("categories were matched to classes {}, which suits the float model best", chosen.description));
    // The draws are seeded, so each result meets the same ones.
    std::vector<double> float_means;
    std::vector<ModelEvaluation> all;
    for (const AveragePrecision& result : std::span(chosen.precisions).subspan(1)) {
      std::size_t round = 0;
      const Estimate change = bootstrap(samples(), {-100, 100}, [&](std::span<const int> draws) {
        monitor_.check();
        if (round == float_means.size()) float_means.push_back(base.mean(draws));
        return result.mean(draws) - float_means[round++];
      });
      all.push_back(paired_result("mAP", "", base.mean(once), change));
      all.back().others = {{"mAP50", base.mean(once, 1), result.mean(once, 1)}};
    }
    return all;
  }

  const Detector& detector_;
  std::unique_ptr<BoxLabels> labels_;
  ImageGeometry geometry_;
  std::vector<Numbering> numberings_;
};

}  // namespace

std::unique_ptr<TrueMetric> map_metric(const MetricSetup& setup) { return std::make_unique<MapMetric>(setup); }

}  // namespace octile::judging
