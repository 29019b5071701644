#include "judge/detect/average_precision.h"

#include <algorithm>

namespace octile::judging {
namespace {

constexpr std::size_t kMostOfOneClass = 100;
constexpr int kRecallSteps = 100;

double overlap_with(const TrueBox& truth, const Box& found) {
  if (!truth.crowd) return iou(truth.box, found);
  const double shared = intersection(truth.box, found);
  return shared > 0 ? shared / found.area() : 0;
}

/// The free object that overlaps most, or else a crowd. -1 if none reaches `least`. Crowds come last in `objects`.
int best_match(std::span<const TrueBox> objects, std::span<const double> overlaps, std::span<const std::uint16_t> taken,
               std::uint16_t bit, double least) {
  int best = -1;
  for (int i = 0; i < std::ssize(objects); ++i) {
    if (objects[i].crowd && best >= 0 && !objects[best].crowd) break;
    if (overlaps[i] < least || ((taken[i] & bit) != 0 && !objects[i].crowd)) continue;
    least = overlaps[i];
    best = i;
  }
  return best;
}

/// `precisions` has one entry for each object that was found, in order.
double area_under(std::vector<double>& precisions, double objects) {
  for (std::size_t i = precisions.size(); i > 1; --i)
    precisions[i - 2] = std::max(precisions[i - 2], precisions[i - 1]);
  double sum = 0;
  std::size_t at = 0;
  for (int step = 0; step <= kRecallSteps; ++step) {
    // Spelt as pycocotools computes it, since a recall may fall exactly on a step.
    const double recall = step * (1.0 / kRecallSteps);
    while (at < precisions.size() && static_cast<double>(at + 1) / objects < recall) ++at;
    if (at < precisions.size()) sum += precisions[at];
  }
  return sum / (kRecallSteps + 1);
}

}  // namespace

void AveragePrecision::add(std::span<const TrueBox> truth, std::span<const Detection> found, std::int64_t id) {
  const auto image = static_cast<std::uint32_t>(ids_.size());
  ids_.push_back(id);
  struct Matching {
    std::vector<TrueBox> objects;
    std::vector<std::uint16_t> taken;
    std::size_t detections = 0;
  };
  std::map<int, Matching> by_class;
  for (const bool crowds : {false, true}) {
    for (const TrueBox& each : truth) {
      if (each.crowd != crowds) continue;
      by_class[each.label].objects.push_back(each);
      by_class[each.label].taken.push_back(0);
      if (!crowds) categories_[each.label].object_images.push_back(image);
      objects_ += crowds ? 0 : 1;
    }
  }
  std::vector<double> overlaps;
  for (const Detection& each : found) {
    Matching& matching = by_class[each.label];
    if (++matching.detections > kMostOfOneClass) continue;
    overlaps.clear();
    for (const TrueBox& object : matching.objects) overlaps.push_back(overlap_with(object, each.box));
    Outcome outcome{each.score, image};
    for (int threshold = 0; threshold < kThresholds; ++threshold) {
      const auto bit = static_cast<std::uint16_t>(1U << threshold);
      const int match = best_match(matching.objects, overlaps, matching.taken, bit, 0.5 + threshold * (0.45 / 9));
      if (match < 0) continue;
      matching.taken[match] |= bit;
      (matching.objects[match].crowd ? outcome.ignored : outcome.right) |= bit;
    }
    categories_[each.label].outcomes.push_back(outcome);
  }
}

void AveragePrecision::rank() {
  const auto place = [&](const Outcome& outcome) { return std::pair(-outcome.score, ids_[outcome.image]); };
  for (auto& [label, category] : categories_) std::ranges::stable_sort(category.outcomes, {}, place);
}

double AveragePrecision::mean(std::span<const int> draws, int thresholds) const {
  double sum = 0, count = 0;
  std::vector<double> precisions;
  for (const auto& [label, category] : categories_) {
    double objects = 0;
    for (const std::uint32_t image : category.object_images) objects += draws[image];
    for (int threshold = 0; objects > 0 && threshold < thresholds; ++threshold) {
      precisions.clear();
      double counted = 0;
      for (const Outcome& outcome : category.outcomes) {
        if ((outcome.ignored >> threshold & 1U) != 0) continue;
        const int copies = draws[outcome.image];
        if ((outcome.right >> threshold & 1U) == 0) {
          counted += copies;
          continue;
        }
        for (int copy = 0; copy < copies; ++copy) {
          counted += 1;
          precisions.push_back(static_cast<double>(precisions.size() + 1) / counted);
        }
      }
      sum += area_under(precisions, objects);
      count += 1;
    }
  }
  return count > 0 ? 100 * sum / count : 0;
}

}  // namespace octile::judging
