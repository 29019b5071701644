#include "judge/judge.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/fail.h"
#include "base/text.h"
#include "graph/convert.h"
#include "judge/classify.h"
#include "judge/ctc.h"
#include "judge/detect/detect.h"
#include "judge/embed.h"
#include "judge/findings.h"
#include "judge/image.h"
#include "judge/language.h"
#include "judge/segment.h"

namespace octile {
namespace judging {
namespace {

struct KnownTask {
  Task task;
  SharedTaskJudge (*find)(const Clues&);
  std::string_view needs;
};

/// Those with the surest signs come first.
constexpr KnownTask kKnownTasks[] = {
    {Task::detect, find_detector, "boxes and their scores"},
    {Task::language, find_language_model, "token scores of shape [batch, tokens, vocabulary]"},
    {Task::segment, find_segmenter, "a map of class scores or labels, such as [batch, classes, height, width]"},
    {Task::image, find_image_maker, "an image, such as [batch, 3, height, width]"},
    {Task::ctc, find_ctc_recogniser, "symbol scores of shape [batch, frames, symbols]"},
    {Task::classify, find_classifier, "class scores of shape [batch, classes], or labels"},
    {Task::embed, find_embedder, "vectors of shape [batch, width] or [batch, tokens, width]"},
};

[[noreturn]] void refuse_task(const Clues& clues, const KnownTask& known) {
  std::vector<std::string> outputs;
  for (std::size_t i = 0; i < clues.roles.size(); ++i)
    outputs.push_back(clues.name(i) + " " + shape_text(clues.shape(i)));
  fail_input("--task {} needs {}, but '{}' gives {}. Leave --task out, or use --task signal", name_of(known.task),
             known.needs, clues.model.facts.label, listed(outputs, 6));
}

/// Null for `signal`.
SharedTaskJudge find_task(Clues& clues, Task task) {
  for (const KnownTask& known : kKnownTasks) {
    if (task != Task::automatic && task != known.task) continue;
    // Even for a task that was asked for, an output that shows its signs goes before one that merely fits.
    clues.asked = false;
    if (SharedTaskJudge found = known.find(clues)) return found;
    if (task == Task::automatic) continue;
    clues.asked = true;
    if (SharedTaskJudge found = known.find(clues)) return found;
    refuse_task(clues, known);
  }
  return nullptr;
}

/// The unclaimed outputs that count. Labels beside scores only repeat them in steps, and all that a decoder gives
/// beside its tokens is there to feed back.
std::vector<std::size_t> side_outputs(const Clues& clues, const TaskJudge& main) {
  std::vector<std::size_t> outputs;
  const std::vector<Claim> claims = main.claims();
  if (claims.empty() || main.task() == Task::language) return outputs;
  for (std::size_t i = 0; i < clues.roles.size(); ++i) {
    const bool steps = clues.roles[i] == Role::label || clues.roles[i] == Role::picks;
    if (!steps && std::ranges::count(claims, i, &Claim::output) == 0) outputs.push_back(i);
  }
  return outputs;
}

bool has_claimed_form(const Claim& claim, const Tensor& output) {
  return output.defined() && output.shape().size() == claim.rank &&
         (claim.axis < 0 || output.shape()[claim.axis] == claim.size);
}

}  // namespace

Findings::Pair Findings::paired(const Outputs& reference, const Outputs& measured) const {
  Pair pair{as_floats(reference, roles.size()), as_floats(measured, roles.size())};
  for (const Claim& claim : claims) {
    const Tensor& expected = pair.reference[claim.output];
    Tensor& got = pair.measured[claim.output];
    pair.fits &= has_claimed_form(claim, expected);
    if (!pair.fits || (has_claimed_form(claim, got) && (!claim.same_shape || got.shape() == expected.shape())))
      continue;
    got = Tensor::of(expected.shape(), std::vector<float>(expected.size(), NAN));
  }
  return pair;
}

}  // namespace judging

Judge::Judge(const Graph& model, Task task, std::span<const Sample> samples, std::span<const Outputs> references) {
  using namespace judging;
  Clues clues(model, samples, references);
  std::vector<std::size_t> every(clues.roles.size());
  std::iota(every.begin(), every.end(), 0);
  SharedTaskJudge main = find_task(clues, task);
  auto all = std::dynamic_pointer_cast<const SignalJudge>(main);
  if (!all) all = std::make_shared<const SignalJudge>(clues, every);
  if (!main) main = all;

  Findings findings{.main = main,
                    .claims = main->claims(),
                    .others = std::make_shared<const SignalJudge>(clues, side_outputs(clues, *main)),
                    .all = all,
                    .roles = clues.roles,
                    .inputs = clues.inputs,
                    .class_names = clues.class_names,
                    .blank = Fidelity(model)};
  for (const SignalJudge::Watched& watched : all->watched()) findings.blank.set_parts(watched.output, watched.parts);
  for (const Claim& claim : findings.claims) {
    findings.blank.set_parts(claim.output, claim.parts);
    if (!claim.same_shape && findings.roles[claim.output] == Role::signal)
      findings.roles[claim.output] = Role::selected;
  }
  findings_ = std::make_shared<const Findings>(std::move(findings));
}

Task Judge::task() const { return findings_->main->task(); }

double Judge::loss(const Sample& sample, const Outputs& reference, const Outputs& measured) const {
  const judging::Findings::Pair pair = findings_->paired(reference, measured);
  const judging::Trial trial = pair.trial(sample);
  const double loss =
      pair.fits ? findings_->main->loss(trial) + findings_->others->loss(trial) : findings_->all->loss(trial);
  return std::fmin(loss, judging::kMostLoss);
}

Answer Judge::answer(const Sample& sample, const Outputs& reference, const Outputs& shown) const {
  const judging::Findings::Pair pair = findings_->paired(reference, shown);
  return pair.fits ? findings_->main->answer(pair.trial(sample)) : Answer();
}

Tensor Judge::picture(const Sample& sample) const {
  const judging::InputForm& inputs = findings_->inputs;
  const Tensor* given = judging::find_input(sample, inputs.image);
  if (given == nullptr || given->shape().size() < 3) return {};
  Shape shape = given->shape();
  if (shape.size() == 3) shape.insert(shape.begin(), 1);
  if (shape.size() != 4 || given->size() == 0) return {};
  const Tensor first = converted(given->reshaped(shape).rows(0, 1), DataType::float32);
  return judging::to_picture(first, inputs.channels_last ? judging::MapAxes{3, 1} : judging::MapAxes{1, 2},
                             judging::extent_of(first.values<float>()));
}

}  // namespace octile
