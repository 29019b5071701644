#include "refine/measure/scorer.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "backends/backend.h"
#include "base/parallel.h"
#include "graph/convert.h"
#include "judge/roles.h"

namespace octile {
namespace {

/// The error in the few class scores that lead is too much a matter of chance to choose by. Such an output is judged
/// together with the nearest wide value behind it that equalisation cannot rescale.
std::vector<std::string> find_features(const Graph& graph) {
  constexpr std::int64_t kWide = 64;
  constexpr int kFarthest = 16;
  const auto is_narrow = [&](ValueId id) {
    const Dimensions shape = graph.value(id).shape.value_or(Dimensions{{}});
    std::int64_t known = 1;
    for (const Dimension& dimension : shape) known *= dimension.known() ? dimension.size : 1;
    return known < kWide && (shape.empty() || shape.back().known());
  };
  std::vector<std::string> features;
  const auto add = [&](ValueId id) {
    const Value& value = graph.value(id);
    if (!value.is_output() && std::ranges::count(features, value.name()) == 0) features.push_back(value.name());
  };
  for (ValueId at : graph.outputs()) {
    if (!is_narrow(at) && graph.value(at).rank() != 2U) continue;
    for (int step = 0; step < kFarthest && graph.producer(at) != nullptr && graph.producer(at)->input(0) != kNone;
         ++step) {
      const Node& maker = *graph.producer(at);
      const bool moved = maker.is("Gather") || maker.is("Flatten") || maker.is("Reshape") || maker.is("Squeeze") ||
                         maker.is("ReduceMean");
      if (moved && step > 0 && !is_narrow(at) && graph.value(at).type == DataType::float32) {
        add(at);
        break;
      }
      at = maker.input(0);
    }
  }
  return features;
}

Graph with_outputs(Graph graph, const std::vector<std::string>& names) {
  std::vector<ValueId> outputs = graph.outputs();
  for (const std::string& name : names) {
    if (std::ranges::count(outputs, graph.find_value(name)) == 0) outputs.push_back(graph.find_value(name));
  }
  graph.set_outputs(kMainBlock, std::move(outputs));
  return graph;
}

std::vector<std::string> output_names(const Graph& graph) {
  std::vector<std::string> names;
  for (const ValueId id : graph.outputs()) names.push_back(graph.value(id).name());
  return names;
}

ErrorSums error_of(const Tensor& reference, const Tensor& measured) {
  if (!reference.defined() || !measured.defined()) return {};
  return compare_whole(converted(reference, DataType::float32), converted(measured, DataType::float32));
}

/// `errors` are by output, and then by sample.
double least_sqnr_db(const std::vector<std::vector<ErrorSums>>& errors) {
  double least = kUnchangedDb;
  for (const std::vector<ErrorSums>& of_output : errors) {
    ErrorSums total;
    for (const ErrorSums& sums : of_output) total += sums;
    least = std::min(least, decibels(total.signal, total.noise));
  }
  return least;
}

}  // namespace

Graph with_judged_outputs(Graph model) {
  const std::vector<std::string> judged = outputs_before_choices(model);
  model.set_outputs(kMainBlock, {});
  return with_outputs(std::move(model), judged);
}

Graph realise(Draft draft, const Target& target, Monitor& monitor) {
  auto [equalised, plan] = make_plan(std::move(draft), target);
  return backend_for(target).emit(std::move(equalised), plan, target, monitor);
}

Scorer::Scorer(const Graph& model, std::span<const Sample> samples, Task task, const Target& target,
               Resources resources, Monitor& monitor)
    : samples_(samples),
      target_(target),
      resources_(std::move(resources)),
      monitor_(monitor),
      outputs_(output_names(model)),
      features_(find_features(with_answers(model))),
      reference_(answers_of(with_answers(model))),
      judge_(with_judged_outputs(model), task, samples, reference_) {
  const std::vector<std::string> exposed = output_names(with_answers(model));
  for (const std::string& name : outputs_) places_.push_back(std::ranges::find(exposed, name) - exposed.begin());
}

Score Scorer::score(Draft draft) {
  draft.graph = with_answers(std::move(draft.graph));
  SessionSettings settings = resources_.session;
  // This machine's integer kernels are faster, but may saturate on full 8-bit weights where the target's do not.
  constexpr std::int32_t kSafeLimit = 64;
  settings.literal = target_.weights.limit > kSafeLimit;
  // Integer weights are quick to rearrange, so only a graph of many nodes is better left as it is.
  constexpr std::size_t kManyNodes = 800;
  settings.brief = settings.brief && (settings.literal || draft.graph.node_limit() > kManyNodes);
  const Session session(with_outputs(realise(std::move(draft), target_, monitor_), features_), settings);
  std::vector<double> losses(samples_.size()), feature_losses(samples_.size());
  std::vector errors(places_.size(), std::vector<ErrorSums>(samples_.size()));
  parallel_for(samples_.size(), resources_.workers, [&](std::size_t i) {
    const Outputs measured = session.run_borrowed(samples_[i]);
    losses[i] = judge_.loss(samples_[i], reference_[i], measured);
    feature_losses[i] = feature_loss(reference_[i], measured);
    for (std::size_t output = 0; output < places_.size(); ++output)
      errors[output][i] = error_of(reference_[i][places_[output]], measured[places_[output]]);
  });
  const double loss = std::accumulate(losses.begin(), losses.end(), 0.0);
  const double in_features = std::accumulate(feature_losses.begin(), feature_losses.end(), 0.0);
  // The features count as much as the task did in the first draft.
  if (!feature_weight_) feature_weight_ = in_features > 0 ? loss / in_features : 0;
  Score score{decibels(static_cast<double>(losses.size()), loss), least_sqnr_db(errors)};
  for (std::size_t i = 0; i < losses.size(); ++i)
    score.sample_db.push_back(decibels(1, mixed(losses[i], feature_losses[i])));
  return score;
}

Graph Scorer::with_answers(Graph model) const { return with_outputs(with_judged_outputs(std::move(model)), outputs_); }

Graph Scorer::with_scored_outputs(Graph model) const { return with_outputs(with_answers(std::move(model)), features_); }

double Scorer::steady_loss(const Sample& sample, const Outputs& reference, const Outputs& measured) const {
  return mixed(judge_.loss(sample, reference, measured), feature_loss(reference, measured));
}

double Scorer::feature_loss(const Outputs& reference, const Outputs& measured) const {
  double loss = 0;
  for (std::size_t at = measured.size() - features_.size(); at < measured.size(); ++at) {
    const ErrorSums sums = compare_whole(reference[at], measured[at]);
    if (sums.signal > 0) loss += std::fmin(sums.noise / sums.signal, 1);
  }
  return loss;
}

double Scorer::mixed(double loss, double in_features) const {
  const double weight = feature_weight_.value_or(0);
  return weight > 0 ? (loss + (weight * in_features)) / 2 : loss;
}

std::vector<Outputs> Scorer::answers_of(Graph graph) const {
  const Session session(with_outputs(std::move(graph), features_), resources_.session);
  std::vector<Outputs> answers(samples_.size());
  parallel_for(answers.size(), resources_.workers, [&](std::size_t i) { answers[i] = session.run(samples_[i]); });
  return answers;
}

}  // namespace octile
