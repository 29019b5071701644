// Rounds weights as the samples steer it. The model runs once over them, a part at a time, so that only one part's
// weights are in memory.

#include "refine/round/in_parts.h"

#include <algorithm>
#include <cmath>
#include <deque>
#include <map>
#include <mutex>
#include <numeric>
#include <set>
#include <utility>

#include "base/parallel.h"
#include "base/platform/system.h"
#include "base/text.h"
#include "data/tokens/decoder.h"
#include "emit/emit.h"
#include "graph/convert.h"
#include "graph/order.h"
#include "graph/parts.h"
#include "graph/spill.h"
#include "refine/measure/layer_inputs.h"
#include "refine/measure/noise_probe.h"
#include "refine/round/part_checkpoint.h"
#include "refine/round/stored_weights.h"
#include "refine/steps.h"

namespace octile {
namespace {

// What one part hands to the next goes to temporary files beyond this.
constexpr std::uint64_t kMostCarriedBytes = 128'000'000;
// For each input and run: a loop's body may be called without end.
constexpr std::size_t kMostTappedFloats = 1 << 26;
constexpr std::size_t kMostProbedSamples = 8;

std::vector<Use> matrix_readers(const Draft& draft) {
  std::vector<Use> readers;
  for (const Weight& weight : draft.weights) {
    if (weight.format && draft.is_quantized(weight) && weight_matrix(draft.graph, weight.readers.front()))
      readers.insert(readers.end(), weight.readers.begin(), weight.readers.end());
  }
  return readers;
}

/// Beside integer layers, SmoothQuant has scaled the inputs already.
bool uses_awq(const Recipe& recipe) { return recipe.goal.weights_only() && recipe.allows(Refinement::equalisation); }

/// Layers that read one value in one part. A weight that several layers share has a group of its own, for all their
/// inputs together.
struct InputGroup {
  std::vector<Weight*> weights;
  std::vector<Use> readers;
  std::size_t waiting = 0;  ///< readers that have not run yet
  std::optional<LayerInputs> inputs;
};

/// Progress in thousandths of the work. Each weight counts once as its samples run, and once as it is rounded.
class WalkProgress {
 public:
  WalkProgress(Monitor& monitor, double weights) : stage_(monitor, "Rounding", kSteps, "step"), total_(2 * weights) {}

  void add(double weights) {
    const std::scoped_lock lock(mutex_);
    done_ += weights;
    const auto steps = static_cast<std::size_t>(std::lround(std::min(done_ / total_, 1.0) * kSteps));
    if (steps > shown_) stage_.advance(steps - std::exchange(shown_, steps));
  }

 private:
  static constexpr std::size_t kSteps = 1000;

  Stage stage_;
  double total_, done_ = 0;
  std::size_t shown_ = 0;
  std::mutex mutex_;
};

class PartWalker {
 public:
  PartWalker(Draft& draft, Evidence& evidence)
      : draft_(draft),
        graph_(draft.graph),
        evidence_(evidence),
        monitor_(evidence.monitor),
        state_{
            .samples = evidence.recipe.walk == Walk::in_parts ? std::move(evidence.samples.fit) : evidence.samples.fit,
            .gains = std::vector<float>(graph_.node_limit())},
        session_(evidence.resources.session),
        spill_(footprint_of(draft).spills(evidence.resources.spare)),
        parts_(cut_into_parts(graph_, matrix_readers(draft))),
        group_of_(graph_.node_limit()) {
    session_.threads = 1;
    session_.provider = evidence.provider;
    std::vector<NodeId> layers;
    for (const auto& entry : draft.weight_indices) layers.push_back(entry.first);
    follows_layer_ = reachable(graph_, layers, Direction::forward);
    form_groups();
  }

  /// Returns the edits that divide the layers' inputs by their weights' factors.
  std::vector<ChannelEdit> run() && {
    std::optional<PartCheckpoint> checkpoint = open_checkpoint();
    progress_.emplace(monitor_, weights_in(parts_));
    progress_->add(2 * weights_in(std::span(parts_).first(state_.parts_done)));
    while (state_.parts_done < parts_.size()) {
      work_through(parts_[state_.parts_done++]);
      platform::trim_heap();
      // The Hessian of a weight that later parts read too is not saved.
      const auto is_open = [](const InputGroup& group) { return group.inputs.has_value(); };
      if (checkpoint && std::ranges::none_of(groups_, is_open)) checkpoint->save_if_due(state_, draft_, monitor_);
    }
    progress_.reset();
    round_stored_weights(draft_, evidence_);
    for (Weight& weight : draft_.weights) {
      if (weight.wider) weight.sensitivity = sensitivity_of(weight);
    }
    return std::move(state_.input_edits);
  }

 private:
  std::optional<PartCheckpoint> open_checkpoint() {
    const Recipe& recipe = evidence_.recipe;
    if (recipe.walk != Walk::in_parts || evidence_.checkpoint.path.empty()) return std::nullopt;
    std::string settings = std::to_string(recipe.budget.probed_rows);
    for (const Refinement refinement : recipe.refinements) settings += name_of(refinement);
    PartCheckpoint checkpoint(evidence_.checkpoint.path, evidence_.checkpoint.model, settings, draft_, state_.samples);
    if (evidence_.checkpoint.resume) checkpoint.restore(state_, draft_, monitor_);
    return checkpoint;
  }

  /// The number of weights that those parts round, with a shared one in equal shares.
  double weights_in(std::span<const Part> parts) const {
    double count = 0;
    for (const Part& part : parts) {
      for (const Use reader : part.readers) {
        if (group_of_[reader.node] == nullptr) continue;
        const auto readers = std::ranges::count(draft_.weight_of(reader.node)->readers, 1, &Use::input);
        count += static_cast<double>(weight_matrix(graph_, reader)->stored.size()) / static_cast<double>(readers);
      }
    }
    return count;
  }

  std::size_t width_of(const InputGroup& group) const { return weight_matrix(graph_, group.readers.front())->width(); }

  void form_groups() {
    std::map<std::tuple<const Part*, const Weight*, ValueId>, InputGroup*> known;
    for (const Part& part : parts_) {
      for (const Use reader : part.readers) {
        Weight* weight = draft_.weight_of(reader.node);
        const ValueId input = graph_.node(reader.node).input(0);
        if (reader.input != 1 || weight->format->granularity == Granularity::tensor ||
            graph_.value(input).is_constant())
          continue;
        const bool shared = std::ranges::count(weight->readers, 1, &Use::input) > 1;
        InputGroup*& group = known[{shared ? nullptr : &part, shared ? weight : nullptr, shared ? kNone : input}];
        if (group == nullptr) group = &groups_.emplace_back();
        if (!shared || group->weights.empty()) group->weights.push_back(weight);
        group->readers.push_back(reader);
        ++group->waiting;
        group_of_[reader.node] = group;
      }
    }
  }

  void start(InputGroup& group) {
    std::vector<ScaledMatrix> scaled;
    for (const Weight* weight : group.weights)
      scaled.push_back({*weight_matrix(graph_, weight->readers.front()), *weight->format});
    const auto scalable = [&](const Weight* weight) { return can_scale_columns(graph_, weight->readers); };
    if (!uses_awq(evidence_.recipe) || !std::ranges::all_of(group.weights, scalable)) scaled.clear();
    group.inputs.emplace(graph_.node(group.readers.front().node), width_of(group), std::move(scaled));
  }

  void work_through(const Part& part) {
    std::vector<InputGroup*> groups;
    for (const Use reader : part.readers) {
      InputGroup* group = group_of_[reader.node];
      if (group == nullptr) continue;
      if (!group->inputs) start(*group);
      if (std::ranges::count(groups, group) == 0) groups.push_back(group);
      --group->waiting;
    }
    const std::vector<Sample> probed = samples_to_probe(part);
    observe(part, groups);
    std::erase_if(groups, [](const InputGroup* group) { return group->waiting > 0; });
    round(groups);
    if (!probed.empty()) probe(part, probed);
    release_weights(graph_);
  }

  /// The part's outputs, and then whatever else keeps each layer's input computed.
  std::vector<ValueId> outputs_to_observe(const Part& part) const {
    std::vector<NodeId> makers;
    for (const ValueId id : part.outputs) makers.push_back(graph_.value(id).producer());
    const std::vector<bool> needed = reachable(graph_, makers, Direction::backward);
    std::set<ValueId> more;
    for (const Use reader : part.readers) {
      if (group_of_[reader.node] == nullptr || needed[reader.node]) continue;
      const NodeId outer = outermost(graph_, reader.node);
      more.insert(outer == reader.node ? graph_.node(outer).input(0) : graph_.node(outer).output());
    }
    std::vector<ValueId> outputs = part.outputs;
    for (const ValueId id : outputs) more.erase(id);
    outputs.insert(outputs.end(), more.begin(), more.end());
    return outputs;
  }

  using Tapped = std::vector<std::vector<float>>;  // rows, for each of the part's groups

  /// Each tap adds to the `Tapped` that its run was given. Also keeps the inputs among `cut`'s outputs tapped.
  std::vector<Tap> taps_for(const Part& part, const std::vector<InputGroup*>& groups, Graph& cut) const {
    std::set<std::pair<ValueId, std::size_t>> wanted;
    for (const Use reader : part.readers) {
      const auto found = std::ranges::find(groups, group_of_[reader.node]);
      if (found != groups.end()) wanted.emplace(graph_.node(reader.node).input(0), found - groups.begin());
    }
    std::vector<ValueId> outputs = cut.outputs();
    for (ValueId& id : outputs) {
      if (cut.value(id).is_input()) id = cut.add_op(kMainBlock, "kept", "Identity", {id}, DataType::float32);
    }
    cut.set_outputs(kMainBlock, std::move(outputs));
    std::vector<Tap> taps;
    for (const auto& [value, index] : wanted) {
      const std::size_t width = width_of(*groups[index]);
      taps.push_back({value, [index = index, width](const Activation& activation, void* context) {
                        std::vector<float>& rows = (*static_cast<Tapped*>(context))[index];
                        if (rows.size() >= kMostTappedFloats) return;
                        std::vector<float> more = tempered_rows(activation, width);
                        if (rows.empty()) return rows.swap(more);
                        rows.insert(rows.end(), more.begin(), more.end());
                      }});
    }
    return taps;
  }

  /// Runs the part on every sample. The first runs alone, and shows how many fit in memory side by side.
  void observe(const Part& part, const std::vector<InputGroup*>& groups) {
    const std::vector<ValueId> outputs = outputs_to_observe(part);
    if (outputs.empty()) return;
    const double weights_for_each = weights_in({&part, 1}) / static_cast<double>(state_.samples.size());
    Graph cut = graph_of(graph_, part, state_.samples.front(), outputs);
    std::vector<Tap> taps = taps_for(part, groups, cut);
    const Session session(cut, session_, std::move(taps));
    const std::uint64_t before = platform::resident_memory();
    for (std::size_t first = 0, count = 1; first < state_.samples.size(); first += count) {
      if (first > 0) count = std::min(static_cast<std::size_t>(workers_), state_.samples.size() - first);
      std::vector<Tapped> tapped(count, Tapped(groups.size()));
      parallel_for(count, workers_, [&](std::size_t i) {
        monitor_.check();
        Sample& sample = state_.samples[first + i];
        hand_on(part, session.run(feed_of(graph_, part, sample), &tapped[i]), sample);
      });
      if (first == 0) choose_workers(before);
      parallel_for(groups.size(), evidence_.resources.threads, [&](std::size_t index) {
        for (Tapped& rows : tapped) {
          monitor_.check();
          groups[index]->inputs->add(std::move(rows[index]));
        }
      });
      progress_->add(weights_for_each * static_cast<double>(count));
    }
  }

  void choose_workers(std::uint64_t before_run) {
    const std::uint64_t now = platform::resident_memory(), each = now > before_run ? now - before_run : 1;
    // Half, since the Hessians have yet to come.
    const std::uint64_t room = evidence_.resources.allowed > now ? (evidence_.resources.allowed - now) / 2 : 0;
    workers_ = static_cast<int>(std::min<std::uint64_t>(evidence_.resources.threads, 1 + (room / each)));
  }

  void hand_on(const Part& part, const std::vector<Tensor>& outputs, Sample& sample) const {
    for (const auto& [name, tensor] : sample) release_mapped(tensor);
    for (const ValueId id : part.spent) sample.erase(graph_.value(id).name());
    // What earlier parts left counts too, since caches that wait for the last part pile up with the depth.
    std::size_t carried = 0;
    for (const auto& [name, tensor] : sample) carried += tensor.bytes().size();
    for (std::size_t i = 0; i < part.outputs.size(); ++i) {
      carried += outputs[i].bytes().size();
      const bool large = carried * state_.samples.size() > std::min(kMostCarriedBytes, evidence_.resources.spare / 8);
      sample[graph_.value(part.outputs[i]).name()] = large ? spilled(outputs[i]) : outputs[i];
    }
  }

  void round(const std::vector<InputGroup*>& groups) {
    std::vector<std::pair<Weight*, const Hessian*>> work;
    for (InputGroup* group : groups) {
      group->inputs->finish();
      const std::vector<float>& factors = group->inputs->factors();
      for (Weight* weight : group->weights) {
        work.emplace_back(weight, group->inputs->hessian());
        weight->factors = factors;
        if (!factors.empty() && weight->readers.front().input == 0)
          state_.input_edits.push_back(lookup_edit(graph_, weight->readers.front().node, factors));
      }
      if (factors.empty()) continue;
      for (ChannelEdit& edit : input_edits(graph_, group->readers, factors))
        state_.input_edits.push_back(std::move(edit));
    }
    parallel_for(work.size(), workers_, [&](std::size_t i) {
      round_stored_weight(graph_, *work[i].first, work[i].second, spill_, evidence_,
                          [&](std::size_t count) { progress_->add(static_cast<double>(count)); });
    });
    for (InputGroup* group : groups) group->inputs.reset();
  }

  std::vector<Sample> samples_to_probe(const Part& part) const {
    const auto may_widen = [&](Use reader) { return draft_.weight_of(reader.node)->wider.has_value(); };
    std::vector<Sample> probed;
    if (std::ranges::none_of(part.readers, may_widen)) return probed;
    for (std::size_t i = 0, rows = 0;
         rows < evidence_.recipe.budget.probed_rows && i < std::min(state_.samples.size(), kMostProbedSamples); ++i) {
      std::size_t most = 1;
      for (const auto& [name, tensor] : probed.emplace_back(feed_of(graph_, part, state_.samples[i]))) {
        // Token ids have a row for each entry, and other inputs one for each vector.
        const bool vectors = is_float(tensor.type()) && tensor.size() > 0 && !tensor.shape().empty();
        most =
            std::max(most, vectors ? tensor.size() / static_cast<std::size_t>(tensor.shape().back()) : tensor.size());
      }
      rows += most;
    }
    return probed;
  }

  void probe(const Part& part, const std::vector<Sample>& samples) {
    std::vector<Probe> probes;
    std::vector<NodeId> nodes;
    for (const Use reader : part.readers) {
      const Weight& weight = *draft_.weight_of(reader.node);
      if (!weight.wider) continue;
      probes.push_back({graph_.node(reader.node).output()});
      if (reader.input == 1 && weight.rounded) probes.back().pattern = weight.rounded->noise;
      nodes.push_back(reader.node);
    }
    std::vector<ValueId> outputs = part.outputs;
    std::vector<std::string> stream;
    if (&part == &parts_.back() || outputs.empty()) {
      for (const NodeId id : part.nodes) {
        std::ranges::copy_if(graph_.node(id).outputs(), std::back_inserter(outputs),
                             [&](ValueId output) { return std::ranges::count(graph_.outputs(), output) > 0; });
      }
      for (const ValueId id : part.inputs) {
        const NodeId maker = graph_.value(id).producer();
        if (maker != kNone && follows_layer_[maker]) stream.push_back(graph_.value(id).name());
      }
    }
    if (outputs.empty()) return;
    const ValueId scores = graph_.outputs().front();
    const bool by_tokens =
        !stream.empty() && std::ranges::count(outputs, scores) > 0 && predicts_tokens(evidence_.reference);
    if (by_tokens) outputs = {scores};
    const std::vector<double> gains =
        noise_gains(graph_of(graph_, part, samples.front(), outputs), probes, samples, stream,
                    by_tokens ? Harm::to_tokens : Harm::to_values, session_, workers_, monitor_);
    for (std::size_t i = 0; i < nodes.size(); ++i) state_.gains[nodes[i]] = static_cast<float>(gains[i]);
  }

  double sensitivity_of(const Weight& weight) const {
    const Rounded& rounded = *weight.rounded;
    const double noise = std::accumulate(rounded.noise.begin(), rounded.noise.end(), 0.0) /
                         static_cast<double>(std::max<std::size_t>(rounded.noise.size(), 1));
    double loss = 0;
    for (const Use reader : weight.readers)
      loss += state_.gains[reader.node] * (reader.input == 0 ? rounded.weight_noise : noise);
    return loss;
  }

  Draft& draft_;
  const Graph& graph_;
  const Evidence& evidence_;
  Monitor& monitor_;
  WalkState state_;
  SessionSettings session_;
  bool spill_;
  std::vector<Part> parts_;
  std::deque<InputGroup> groups_;
  // By node.
  std::vector<InputGroup*> group_of_;
  std::vector<bool> follows_layer_;

  int workers_ = 1;
  std::optional<WalkProgress> progress_;
};

}  // namespace

Outcomes steps::round_in_parts(Draft& draft, Evidence& evidence) {
  if (matrix_readers(draft).empty()) return {};
  evidence.steered = true;
  const std::vector<ChannelEdit> edits = PartWalker(draft, evidence).run();
  apply_channel_edits(draft.graph, edits);
  draft.equalisation.insert(draft.equalisation.end(), edits.begin(), edits.end());
  Outcomes outcomes = kChangedQuietly;
  const auto tell = [&](Refinement refinement, const char* what, auto test) {
    const auto count = static_cast<std::size_t>(std::ranges::count_if(draft.weights, test));
    outcomes->push_back({std::string(name_of(refinement)), count > 0, counted(count, "weight") + what});
  };
  if (uses_awq(evidence.recipe))
    tell(Refinement::equalisation, " scaled to suit the inputs",
         [](const Weight& weight) { return !weight.factors.empty(); });
  if (evidence.recipe.allows(Refinement::rounding))
    tell(Refinement::rounding, " with errors compensated",
         [](const Weight& weight) { return weight.format && !weight.rounded->noise.empty(); });
  return outcomes;
}

std::uint64_t memory_for_parts(const Draft& draft, const Recipe& recipe) {
  if (recipe.walk != Walk::in_parts) return 0;
  const std::uint64_t rounding = footprint_of(draft).least();
  if (!recipe.goal.steered) return rounding;
  const Graph& graph = draft.graph;
  std::uint64_t most = 0;
  for (const Part& part : cut_into_parts(graph, matrix_readers(draft))) {
    std::uint64_t bytes = 0;
    std::set<ValueId> inputs;
    for (const Use reader : part.readers) {
      if (reader.input != 1) continue;
      const WeightMatrix matrix = *weight_matrix(graph, reader);
      // The runtime reads each weight, and packs a copy.
      bytes += 2 * matrix.stored.bytes().size();
      if (inputs.insert(graph.node(reader.node).input(0)).second) bytes += LayerInputs::bytes(matrix.width());
    }
    most = std::max(most, bytes);
  }
  return rounding + most;
}

}  // namespace octile
