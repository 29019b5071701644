#include "judge/detect/boxes.h"

#include <algorithm>
#include <functional>
#include <map>

namespace octile::judging {
namespace {

/// As YOLOv5 and YOLOX are validated.
constexpr double kSuppressedIou = 0.65;

}  // namespace

double intersection(const Box& a, const Box& b) {
  const double width = std::min(a.right, b.right) - std::max(a.left, b.left);
  const double height = std::min(a.bottom, b.bottom) - std::max(a.top, b.top);
  return width > 0 && height > 0 && a.area() > 0 && b.area() > 0 ? width * height : 0;
}

double iou(const Box& a, const Box& b) {
  const double shared = intersection(a, b);
  if (shared > 0) return shared / (a.area() + b.area() - shared);
  // A box with no area still matches itself.
  return a.left == b.left && a.top == b.top && a.right == b.right && a.bottom == b.bottom ? 1 : 0;
}

void keep_surest(std::vector<Detection>& detections, std::size_t most) {
  if (detections.size() > most && most > 0) {
    std::vector<float> scores;
    for (const Detection& each : detections) scores.push_back(each.score);
    const auto last = scores.begin() + static_cast<std::ptrdiff_t>(most - 1);
    std::ranges::nth_element(scores, last, std::greater());
    std::erase_if(detections, [&](const Detection& each) { return each.score < *last; });
  }
  std::ranges::stable_sort(detections, std::greater(), &Detection::score);
  detections.resize(std::min(detections.size(), most));
}

std::vector<Detection> suppress_overlaps(const std::vector<Detection>& sorted, std::size_t most) {
  std::vector<Detection> kept;
  std::map<int, std::vector<Box>> by_class;
  for (const Detection& each : sorted) {
    if (kept.size() == most) break;
    std::vector<Box>& rivals = by_class[each.label];
    if (std::ranges::any_of(rivals, [&](const Box& rival) { return iou(rival, each.box) > kSuppressedIou; })) continue;
    rivals.push_back(each.box);
    kept.push_back(each);
  }
  return kept;
}

}  // namespace octile::judging
