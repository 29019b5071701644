// A list of final detections, which the graph has already selected.

#include <algorithm>
#include <cmath>

#include "judge/detect/detect.h"

namespace octile::judging {
namespace {

/// A part that the model does not give has no columns.
struct ListedHead {
  Columns boxes, scores, labels;
  Columns images;  ///< which image of the batch each row is of, in a list for the whole batch
  Columns length;  ///< how many rows are more than padding
  BoxForm form;
};

class ListedLayout final : public DetectorLayout {
 public:
  explicit ListedLayout(const ListedHead& head) : head_(head) {}

  std::vector<Claim> claims() const override {
    std::vector<Claim> claims;
    for (const Columns& columns : {head_.boxes, head_.scores, head_.labels, head_.length}) {
      if (columns.count == 0 || std::ranges::count(claims, columns.output, &Claim::output) > 0) continue;
      claims.emplace_back(columns.claim()).same_shape = false;
    }
    return claims;
  }

  std::vector<Detection> detections(const Outputs& outputs, const Frame& frame, Cutoff cutoff) const override {
    const Shape& shape = outputs[head_.boxes.output].shape();
    const bool batched = shape.size() == 3 && shape.front() == frame.count;
    if (!batched && head_.images.count == 0 && frame.index > 0) return {};
    const auto table = [&](const Columns& columns) {
      return columns.count == 0 ? Table()
                                : Table(columns, outputs, batched ? frame.index : 0, batched ? frame.count : 1);
    };
    const Table boxes = table(head_.boxes), scores = table(head_.scores), labels = table(head_.labels);
    const Table images = table(head_.images), length = table(head_.length);
    std::vector<Detection> found;
    for (std::int64_t row = 0; row < boxes.rows; ++row) {
      if (length.rows > 0 && !(static_cast<float>(row) < length.at(0, 0))) break;
      if (!batched && row < images.rows && images.at(row, 0) != static_cast<float>(frame.index)) continue;
      const float score = row < scores.rows ? scores.at(row, 0) : 1, label = row < labels.rows ? labels.at(row, 0) : 0;
      if (score > cutoff.least_score && label >= 0 && label < 1e9F)
        found.push_back({read_box(boxes, row, head_.form, frame.size), score, static_cast<int>(label)});
    }
    keep_surest(found, cutoff.most);
    return found;
  }

 private:
  ListedHead head_;
};

/// Padding is -1 in some exports.
bool are_scores(const ColumnFacts& facts) {
  return facts.low >= -1 && facts.high <= 1 && (!facts.whole || facts.high == 0);
}

/// The first column of each part in the rows that exporters write. -1 where there is none.
struct RowOrder {
  std::int64_t width, box, score, label, image;
};

constexpr RowOrder kRowOrders[] = {
    {4, 0, -1, -1, -1},  // the rest is in other outputs
    {5, 0, 4, -1, -1},   // MMDeploy
    {6, 0, 4, 5, -1},    // Ultralytics and YOLOv10, which may add further columns
    {6, 2, 1, 0, -1},    // PaddleDetection
    {7, 1, 6, 5, 0},     // YOLOv7
    {7, 3, 2, 1, 0},     // Caffe's DetectionOutput
    {7, 3, 1, 2, 0},
};

std::optional<ListedHead> listed_head(const Clues& clues, std::size_t output, bool selected) {
  const Shape& shape = clues.shape(output);
  if (shape.size() < 2 || !clues.keeps_size(output, shape.size() - 1)) return std::nullopt;
  const Columns all = columns_of(clues, output, static_cast<int>(shape.size()) - 1);
  const std::vector<ColumnFacts> facts = column_facts(clues, all);
  for (const RowOrder& order : kRowOrders) {
    const bool extended = order.box == 0 && order.label == 5 && all.count > 7;
    if (order.width != all.count && !extended) continue;
    if ((order.score >= 0 && !are_scores(facts[order.score])) || (order.label >= 0 && !facts[order.label].whole) ||
        (order.image >= 0 && !facts[order.image].whole)) {
      continue;
    }
    const auto column = [&](std::int64_t index) { return index < 0 ? Columns() : all.part(index, 1); };
    ListedHead head{all.part(order.box, 4), column(order.score), column(order.label), column(order.image)};
    head.form = box_form(clues, head.boxes);
    // With no selection in sight, the values must show it: labels, scores and corners in order.
    const bool shown = order.label >= 0 && facts[order.score].high > 0 && head.form.order == BoxForm::Order::corners;
    if (selected || shown) return head;
  }
  return std::nullopt;
}

/// Finds the scores, the labels and the length among the other outputs.
void complete(const Clues& clues, ListedHead& head) {
  const auto rows_match = [&](std::size_t output) {
    return std::ranges::all_of(clues.references, [&](const Outputs& each) {
      return each[output].size() * head.boxes.width == each[head.boxes.output].size();
    });
  };
  for (std::size_t output = 0; output < clues.roles.size(); ++output) {
    if (output == head.boxes.output || clues.roles[output] == Role::unreadable) continue;
    const Columns column = columns_of(clues, output, -1);
    const ColumnFacts facts = column_facts(clues, column).front();
    const std::string& name = clues.name(output);
    const bool counts = facts.whole && std::ssize(clues.references.front()[output].values<float>()) == clues.batch();
    const bool integer = clues.roles[output] == Role::picks || clues.roles[output] == Role::label;
    if (counts && (mentions(name, {"num", "count"}) || !rows_match(output))) {
      head.length = column;
    } else if (!rows_match(output) || mentions(name, {"ind", "idx", "anchor"})) {
      continue;
    } else if (head.scores.count == 0 && !integer && are_scores(facts) && !mentions(name, {"class", "label"})) {
      head.scores = column;
    } else if (head.labels.count == 0 && facts.whole) {
      head.labels = column;
    }
  }
}

}  // namespace

SharedLayout find_listed_layout(const Clues& clues) {
  for (std::size_t output = 0; output < clues.roles.size(); ++output) {
    const bool selected = clues.roles[output] == Role::selected;
    if (!selected && (clues.roles[output] != Role::signal || (clues.inputs.image.empty() && !clues.asked))) continue;
    std::optional<ListedHead> head = listed_head(clues, output, selected || clues.asked);
    if (!head) continue;
    complete(clues, *head);
    // Four columns with no scores could be anything, and boxes with scores but no selection are still candidates.
    const bool corners = head->form.order == BoxForm::Order::corners;
    if ((head->scores.count == 0 && (!corners || clues.references.front().size() > 1)) ||
        (!selected && head->labels.count == 0)) {
      continue;
    }
    // TensorFlow's detectors take their channels last and give y before x.
    if (corners && clues.inputs.channels_last && head->boxes.width == 4)
      head->form.order = BoxForm::Order::corners_y_first;
    return std::make_shared<ListedLayout>(*head);
  }
  return nullptr;
}

}  // namespace octile::judging
