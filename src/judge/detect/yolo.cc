// One output with a box, perhaps an objectness, and the class scores of each candidate side by side.

#include <algorithm>
#include <cmath>
#include <iterator>

#include "judge/detect/dense.h"

namespace octile::judging {
namespace {

constexpr std::int64_t kBoxColumns = 4, kLeastCandidates = 16;
/// Beyond this many, candidates come from a grid and are not a transformer's queries.
constexpr std::int64_t kMostQueries = 1000;

float best_in_row(const Table& table, std::int64_t row, std::int64_t from) {
  float best = 0;
  for (std::int64_t column = from; column < table.columns; ++column) best = std::max(best, table.at(row, column));
  return best;
}

/// YOLOv5 and YOLOX have one, and put each candidate in a row. YOLOv8 has none, and puts each in a column. Either may
/// have been transposed, so metadata and values go first.
bool has_objectness(const Clues& clues, const Columns& scores, std::int64_t candidates) {
  const auto named = static_cast<std::int64_t>(clues.class_names.size());
  if (scores.count == 1 || scores.count == named) return false;
  if (scores.count == named + 1) return true;
  const ImageSize image = clues.inputs.image_size(clues.samples.front());
  if (candidates % 3 == 0 && grid_cell(image, candidates / 3, 0)) return true;
  // Class scores that are conditional on an object are never trained down in the background.
  const auto share = [&](auto holds) { return share_of_rows(clues, scores, holds); };
  const double conditional = share([](const Table& table, std::int64_t row) {
    return best_in_row(table, row, 1) > 0.02F && table.at(row, 0) < best_in_row(table, row, 1) / 10;
  });
  if (conditional > 0.5) return true;
  if (scores.axis == 1) return false;
  const double quiet = share([](const Table& table, std::int64_t row) { return best_in_row(table, row, 1) < 0.02F; });
  if (quiet < 0.5) return true;
  // The background is quiet, so look at the objects: an objectness is high wherever a class is.
  Fraction objects;
  for (const Outputs& outputs : clues.references) {
    const Table table(scores, outputs, 0, outputs[scores.output].shape().front());
    for (std::int64_t row = 0; row < table.rows; ++row) {
      if (best_in_row(table, row, 1) > 0.1F) objects = {objects.above + table.at(row, 0), objects.below + 1};
    }
  }
  return objects.below > 0 && objects.above > 0.2 * objects.below;
}

/// Decoded centres follow their cells across the image, and offsets do not.
bool are_cell_offsets(const Clues& clues, const Columns& boxes, std::int64_t candidates) {
  const ImageSize image = clues.inputs.image_size(clues.samples.front());
  const ColumnFacts centre = column_facts(clues, boxes).front();
  if (!grid_cell(image, candidates, 0) || std::sqrt(centre.mean_square) > image.width / 8.0) return false;
  return 0.8 > share_of_rows(clues, boxes, [&](const Table& table, std::int64_t row) {
           const std::optional<GridCell> cell = grid_cell(image, table.rows, row);
           return cell && std::abs(table.at(row, 0) - (cell->x + 0.5) * cell->stride / image.width) < 0.25;
         });
}

std::optional<DenseHead> yolo_head(const Clues& clues, std::size_t output, int axis) {
  const Shape& shape = clues.shape(output);
  const std::int64_t candidates = shape[3 - axis];
  if (shape[axis] <= kBoxColumns || !clues.keeps_size(output, axis)) return std::nullopt;
  if (candidates < kLeastCandidates && !clues.asked) return std::nullopt;
  const Columns all = columns_of(clues, output, axis);
  const std::vector<ColumnFacts> facts = column_facts(clues, all);
  const auto after_box = facts.begin() + kBoxColumns;
  const std::int64_t scored =
      std::ranges::find_if_not(after_box, facts.end(), &ColumnFacts::is_probability) - after_box;
  if (scored == 0) return std::nullopt;

  DenseHead head{.boxes = all.part(0, kBoxColumns), .scores = all.part(kBoxColumns, scored)};
  head.extras = all.part(kBoxColumns + scored, all.count - kBoxColumns - scored);
  if (has_objectness(clues, head.scores, candidates)) {
    head.objectness = head.scores.part(0, 1);
    head.scores = head.scores.part(1, scored - 1);
  }
  head.form = box_form(clues, head.boxes);
  head.cell_offsets = head.objectness.count > 0 && are_cell_offsets(clues, head.boxes, candidates);
  if (!head.cell_offsets && !head.form.in_pixels) {
    // Shares of the input look like scores, but for lying all over it. Offsets from anchors go below zero.
    const bool spread = std::ranges::all_of(
        std::span(facts).first(2), [](const ColumnFacts& each) { return each.mean > 0.25 && each.mean < 0.75; });
    const bool sized = facts[2].low >= 0 && facts[3].low >= 0;
    const bool distribution = is_any_of(clues.origin(output), {"Softmax", "Sigmoid"});
    if (!sized || ((!spread || distribution) && !clues.asked)) return std::nullopt;
    const ImageSize image = clues.inputs.image_size(clues.samples.front());
    head.one_for_each_object =
        head.objectness.count == 0 && axis == 2 && candidates <= kMostQueries && !grid_cell(image, candidates, 0);
  }
  head.parts = named_runs(axis, {{"boxes", kBoxColumns},
                                 {"objectness", head.objectness.count},
                                 {"class scores", head.scores.count},
                                 {"keypoints or mask weights", head.extras.count}});
  return head;
}

}  // namespace

SharedLayout find_yolo_layout(const Clues& clues) {
  if (clues.inputs.image.empty() && !clues.asked) return nullptr;
  std::vector<std::size_t> outputs = clues.outputs_with(Role::signal);
  std::ranges::copy(clues.outputs_with(Role::selected), std::back_inserter(outputs));
  for (const std::size_t output : outputs) {
    const Shape& shape = clues.shape(output);
    if (shape.size() != 3 || shape[0] != clues.batch()) continue;
    const int narrower = shape[1] < shape[2] ? 1 : 2;
    for (const int axis : {narrower, 3 - narrower}) {
      if (std::optional<DenseHead> head = yolo_head(clues, output, axis)) return dense_layout(std::move(*head));
    }
  }
  return nullptr;
}

}  // namespace octile::judging
