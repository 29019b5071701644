#pragma once

#include <cstddef>
#include <vector>

namespace octile::judging {

struct Box {
  double width() const { return right - left; }
  double height() const { return bottom - top; }
  double area() const { return width() * height(); }

  double left = 0, top = 0, right = 0, bottom = 0;
};

struct Detection {
  Box box;
  float score = 0;
  int label = 0;
};

/// The area that both cover. 0 if a side is NaN.
double intersection(const Box& a, const Box& b);
double iou(const Box& a, const Box& b);

/// Keeps the `most` surest, in that order. Equal scores keep their order.
void keep_surest(std::vector<Detection>& detections, std::size_t most);

/// Greedy non-maximum suppression within each class, of detections that are in order of score.
std::vector<Detection> suppress_overlaps(const std::vector<Detection>& sorted, std::size_t most);

}  // namespace octile::judging
