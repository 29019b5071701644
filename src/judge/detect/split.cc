// The candidates' boxes in one output, and their scores or logits in another.

#include <algorithm>
#include <cmath>
#include <iterator>

#include "judge/detect/dense.h"

namespace octile::judging {
namespace {

constexpr std::int64_t kFewestBoxes = 8, kMostDetrQueries = 1000;

std::int64_t candidates_in(const Clues& clues, const Columns& columns) {
  return static_cast<std::int64_t>(element_count(clues.shape(columns.output))) / columns.width / clues.batch();
}

/// [batch, candidates, 4], [batch, candidates, 1, 4] or [batch, 4, candidates].
std::optional<Columns> box_columns(const Clues& clues, std::size_t output) {
  const Shape& shape = clues.shape(output);
  if (shape.size() < 3 || shape[0] != clues.batch() || (shape.size() > 3 && (shape.size() > 4 || shape[2] != 1)))
    return std::nullopt;
  if (shape.back() == 4) return columns_of(clues, output, static_cast<int>(shape.size()) - 1);
  return shape.size() == 3 && shape[1] == 4 ? std::optional(columns_of(clues, output, 1)) : std::nullopt;
}

/// [batch, candidates, classes], [batch, classes, candidates] or [batch, candidates].
std::optional<Columns> score_columns(const Clues& clues, std::size_t output, std::int64_t candidates) {
  const Shape& shape = clues.shape(output);
  if (shape.size() < 2 || shape.size() > 3 || shape[0] != clues.batch()) return std::nullopt;
  if (shape[1] == candidates) return columns_of(clues, output, shape.size() == 3 ? 2 : -1);
  return shape.back() == candidates ? std::optional(columns_of(clues, output, 1)) : std::nullopt;
}

/// Offsets from anchors, which the graph does not hold, give sizes below zero.
bool are_decoded(const Clues& clues, const Columns& boxes, BoxForm form) {
  if (form.order == BoxForm::Order::corners) return true;
  const std::vector<ColumnFacts> facts = column_facts(clues, boxes);
  return facts[2].low >= 0 && facts[3].low >= 0 && facts[0].mean > 0 && facts[1].mean > 0;
}

/// The first or the last column, if it wins most rows. Under a sigmoid, the winner of an empty row stays low.
int background_column(const Clues& clues, const Columns& scores, float least) {
  for (const std::int64_t column : {scores.count - 1, std::int64_t{0}}) {
    const double wins = share_of_rows(clues, scores, [&](const Table& table, std::int64_t row) {
      for (std::int64_t other = 0; other < table.columns; ++other) {
        if (table.at(row, other) > table.at(row, column)) return false;
      }
      return table.at(row, column) > least;
    });
    if (scores.count > 1 && wins > 0.6) return static_cast<int>(column);
  }
  return -1;
}

std::optional<DenseHead> split_head(const Clues& clues, const Columns& boxes, const Columns& scores) {
  DenseHead head{.boxes = boxes, .scores = scores, .form = box_form(clues, boxes)};
  if (!are_decoded(clues, boxes, head.form)) return std::nullopt;
  if (std::ranges::all_of(column_facts(clues, scores), &ColumnFacts::is_probability)) {
    const double summing = share_of_rows(clues, scores, [](const Table& table, std::int64_t row) {
      double sum = 0;
      for (std::int64_t column = 0; column < table.columns; ++column) sum += table.at(row, column);
      return std::abs(sum - 1) < 0.02;
    });
    if (summing == 1) head.background = background_column(clues, scores, 0);
    return head;
  }
  head.background = background_column(clues, scores, 0);
  head.activation = head.background < 0 ? DenseHead::Activation::sigmoid : DenseHead::Activation::softmax;
  head.one_for_each_object = head.form.order == BoxForm::Order::centre_and_size && !head.form.in_pixels &&
                             candidates_in(clues, boxes) <= kMostDetrQueries;
  return head;
}

}  // namespace

SharedLayout find_split_layout(const Clues& clues) {
  std::vector<std::size_t> outputs = clues.outputs_with(Role::signal);
  std::ranges::copy(clues.outputs_with(Role::selected), std::back_inserter(outputs));
  // Probabilities go before what may be logits or keypoints.
  std::ranges::stable_partition(outputs, [&](std::size_t output) {
    return is_any_of(clues.origin(output), {"Sigmoid", "Softmax"}) ||
           mentions(clues.name(output), {"score", "logit", "conf", "cls"});
  });
  std::vector<DenseHead> heads;
  for (const std::size_t output : outputs) {
    const std::optional<Columns> boxes = box_columns(clues, output);
    if (!boxes || mentions(clues.name(output), {"score", "logit"})) continue;
    const std::int64_t candidates = candidates_in(clues, *boxes);
    for (const std::size_t other : outputs) {
      const std::optional<Columns> scores = other == output ? std::nullopt : score_columns(clues, other, candidates);
      const std::optional<DenseHead> head = scores ? split_head(clues, *boxes, *scores) : std::nullopt;
      if (!head) continue;
      // Without an image, only boxes whose corners are in order show that they are boxes.
      const bool shown = !clues.inputs.image.empty() || head->form.order == BoxForm::Order::corners;
      if (clues.asked || (shown && candidates >= kFewestBoxes)) heads.push_back(*head);
      break;
    }
  }
  // A head for each stride gives distances from cells.
  const auto of_one_stride = [&](const DenseHead& head) {
    return candidates_in(clues, head.boxes) == candidates_in(clues, heads.front().boxes);
  };
  return !heads.empty() && std::ranges::all_of(heads, of_one_stride) ? dense_layout(heads.front()) : nullptr;
}

}  // namespace octile::judging
