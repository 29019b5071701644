// Heads that cannot be decoded are judged by column, so that large offsets do not hide the loss of small scores.

#include <algorithm>
#include <numeric>

#include "judge/detect/detect.h"
#include "judge/signal.h"

namespace octile::judging {
namespace {

constexpr std::int64_t kFewestRawRows = 48;
constexpr std::size_t kMostRuns = 12;
/// Nearly all candidates are background, so the logit of a score lies far below zero.
constexpr double kBackgroundLogit = -2;

struct RawHead {
  std::int64_t rows = 0;
  bool has_scores = false, has_boxes = false;
  std::vector<OutputPart> parts;
};

/// The axis of the columns: the channels of a map, or else the last.
int column_axis(const Shape& shape) {
  if (shape.size() == 4) return shape[1] == shape[2] && shape[2] != shape[3] ? 3 : 1;
  return shape.size() == 3 && shape[1] < shape[2] && shape[2] > 128 ? 1 : static_cast<int>(shape.size()) - 1;
}

RawHead raw_head(const Clues& clues, std::size_t output) {
  const Shape& shape = clues.shape(output);
  if (shape.size() < 2 || shape.size() > 5 || !clues.keeps_size(output, column_axis(shape))) return {};
  const Columns columns = columns_of(clues, output, column_axis(shape));
  RawHead head{.rows = static_cast<std::int64_t>(element_count(shape)) / columns.width / clues.batch()};
  const bool squashed = !is_any_of(clues.origin(output), {"Relu", "Clip"}) && !clues.is_linear(output);
  std::vector<std::pair<std::string, std::int64_t>> runs;
  for (const ColumnFacts& facts : column_facts(clues, columns)) {
    const bool score = (squashed && facts.is_probability()) || facts.mean < kBackgroundLogit;
    (score ? head.has_scores : head.has_boxes) = true;
    const std::string name = score ? "scores" : "boxes";
    if (runs.empty() || runs.back().first != name) runs.emplace_back(name, 0);
    ++runs.back().second;
  }
  // Features are of both kinds too, in no order.
  const auto is_box = [](const auto& run) { return run.first == "scores" || run.second >= 4; };
  if (runs.size() > kMostRuns || (runs.size() > 1 && !std::ranges::all_of(runs, is_box))) return {};
  if (runs.size() > 1) head.parts = named_runs(columns.axis, runs);
  head.has_boxes &= columns.width >= 4;
  return head;
}

}  // namespace

SharedTaskJudge find_raw_heads(const Clues& clues) {
  if (clues.inputs.image.empty() && !clues.asked) return nullptr;
  std::vector<RawHead> heads(clues.roles.size());
  for (const std::size_t output : clues.outputs_with(Role::signal)) heads[output] = raw_head(clues, output);
  const auto has_its_boxes = [&](const RawHead& scored) {
    return scored.has_scores && scored.rows >= (clues.asked ? 2 : kFewestRawRows) &&
           std::ranges::any_of(heads, [&](const RawHead& head) { return head.has_boxes && head.rows == scored.rows; });
  };
  // One map, or one sequence with many columns, is a segmenter's or a recogniser's.

  const bool lone_map = heads.size() == 1 && clues.shape(0).size() == 4;
  const bool lone_sequence = heads.size() == 1 && heads.front().parts.size() != 2;
  if (std::ranges::none_of(heads, has_its_boxes) || ((lone_map || lone_sequence) && !clues.asked)) return nullptr;
  std::vector<std::vector<OutputPart>> parts;
  for (RawHead& head : heads) parts.push_back(std::move(head.parts));
  std::vector<std::size_t> every(heads.size());
  std::iota(every.begin(), every.end(), 0);
  return std::make_shared<SignalJudge>(clues, every, Task::detect, std::move(parts));
}

}  // namespace octile::judging
