#include "refine/round/guided_rounding.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>

#include "base/parallel.h"
#include "base/platform/system.h"
#include "emit/spill.h"
#include "graph/convert.h"
#include "graph/order.h"
#include "refine/equalise/awq.h"
#include "refine/measure/noise_probe.h"
#include "refine/measure/parts.h"

namespace octile {
namespace {

// What one part hands to the next goes to temporary files beyond this.
constexpr std::uint64_t kMostCarriedBytes = 128'000'000;
// For each input and run: a loop's body may be called without end.
constexpr std::size_t kMostTappedFloats = 1 << 26;
constexpr std::size_t kMostProbedSamples = 8;

std::vector<Use> matrix_readers(std::span<const StoredWeight> weights) {
  std::vector<Use> readers;
  for (const StoredWeight& weight : weights) {
    if (weight.matrix) readers.insert(readers.end(), weight.readers.begin(), weight.readers.end());
  }
  return readers;
}

std::size_t products_of(const StoredWeight& weight) {
  return static_cast<std::size_t>(std::ranges::count(weight.readers, 1, &Use::input));
}

/// Layers that read one value in one part. A weight that several layers share has a group of its own, for all their
/// inputs together.
struct InputGroup {
  std::vector<std::size_t> weights;
  std::vector<Use> readers;
  std::size_t waiting = 0;  ///< readers that have not run yet
  std::optional<LayerInputs> inputs;
};

class Guide {
 public:
  Guide(const Graph& graph, std::span<const StoredWeight> weights, std::vector<Sample> samples,
        const GuidedSettings& settings, Monitor& monitor)
      : graph_(graph),
        weights_(weights),
        samples_(std::move(samples)),
        settings_(settings),
        monitor_(monitor),
        parts_(cut_into_parts(graph, matrix_readers(weights))),
        weight_of_(graph.node_limit()),
        group_of_(graph.node_limit()),
        gains_(graph.node_limit()) {
    result_.weights.resize(weights.size());
    result_.factors.resize(weights.size());
    std::vector<NodeId> layers;
    for (std::size_t index = 0; index < weights.size(); ++index) {
      for (const Use reader : weights[index].readers) weight_of_[layers.emplace_back(reader.node)] = index;
    }
    follows_layer_ = reachable(graph, layers, Direction::forward);
    form_groups();
  }

  RoundedWeights run() && {
    Stage stage(monitor_, "Rounding", parts_.size(), "part");
    for (const Part& part : parts_) {
      work_through(part);
      platform::trim_heap();
      stage.advance();
    }
    parallel_for(weights_.size(), settings_.threads, [&](std::size_t index) {
      if (!result_.weights[index].codes.defined())
        result_.weights[index] = round_weight(graph_, weights_[index], settings_.rounding, {}, monitor_);
    });
    for (std::size_t index = 0; index < weights_.size(); ++index) result_.harms.push_back(harm_of(index));
    return std::move(result_);
  }

 private:
  void form_groups() {
    std::map<std::pair<const Part*, std::size_t>, InputGroup*> known;
    for (const Part& part : parts_) {
      for (const Use reader : part.readers) {
        const std::size_t index = weight_of_[reader.node];
        if (reader.input != 1 || weights_[index].format.granularity == Granularity::tensor) continue;
        const ValueId input = graph_.node(reader.node).input(0);
        if (graph_.value(input).is_constant()) continue;
        const bool shared = products_of(weights_[index]) > 1;
        InputGroup*& group = known[{shared ? nullptr : &part, shared ? index : static_cast<std::size_t>(input)}];
        if (group == nullptr) group = &groups_.emplace_back();
        if (!shared || group->weights.empty()) group->weights.push_back(index);
        group->readers.push_back(reader);
        ++group->waiting;
        group_of_[reader.node] = group;
      }
    }
  }

  void start(InputGroup& group) {
    std::vector<const StoredWeight*> scaled;
    for (const std::size_t index : group.weights) scaled.push_back(&weights_[index]);
    const std::size_t width = scaled.front()->matrix->width();
    const auto alone = [](const StoredWeight* weight) { return weight->readers.size() == 1; };
    if (!settings_.scale_inputs || !std::ranges::all_of(scaled, alone)) scaled.clear();
    group.inputs.emplace(graph_.node(group.readers.front().node), width, std::move(scaled));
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
    input_types_.clear();
    for (const ValueId id : part.inputs) input_types_.push_back(samples_.front().at(graph_.value(id).name()).type());
    observe(part, groups);
    std::erase_if(groups, [](const InputGroup* group) { return group->waiting > 0; });
    round(groups);
    if (!probed.empty()) probe(part, probed);
    for (const NodeId id : part.nodes) {
      for (const ValueId input : graph_.node(id).inputs()) {
        if (const Tensor* constant = graph_.constant(input)) release_mapped(*constant);
      }
    }
  }

  Sample feed_of(const Part& part, const Sample& sample) const {
    Sample feed;
    for (const ValueId id : part.inputs) feed[graph_.value(id).name()] = sample.at(graph_.value(id).name());
    return feed;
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
      const std::size_t width = weights_[groups[index]->weights.front()].matrix->width();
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
    Graph cut = graph_of(graph_, part, input_types_, outputs);
    std::vector<Tap> taps = taps_for(part, groups, cut);
    const Session session(cut, settings_.session, std::move(taps));
    const std::uint64_t before = platform::resident_memory();
    for (std::size_t first = 0, count = 1; first < samples_.size(); first += count) {
      if (first > 0) count = std::min(static_cast<std::size_t>(workers_), samples_.size() - first);
      std::vector<Tapped> tapped(count, Tapped(groups.size()));
      parallel_for(count, workers_, [&](std::size_t i) {
        monitor_.check();
        Sample& sample = samples_[first + i];
        hand_on(part, session.run(feed_of(part, sample), &tapped[i]), sample);
      });
      if (first == 0) choose_workers(before);
      parallel_for(groups.size(), settings_.threads, [&](std::size_t index) {
        for (Tapped& rows : tapped) {
          monitor_.check();
          groups[index]->inputs->add(std::move(rows[index]));
        }
      });
    }
  }

  void choose_workers(std::uint64_t before_run) {
    const std::uint64_t now = platform::resident_memory(), each = now > before_run ? now - before_run : 1;
    // Half, since the Grams have yet to come.
    const std::uint64_t room = settings_.memory > now ? (settings_.memory - now) / 2 : 0;
    workers_ = static_cast<int>(std::min<std::uint64_t>(settings_.threads, 1 + (room / each)));
  }

  void hand_on(const Part& part, const std::vector<Tensor>& outputs, Sample& sample) const {
    for (const auto& [name, tensor] : sample) release_mapped(tensor);
    for (const ValueId id : part.spent) sample.erase(graph_.value(id).name());
    for (std::size_t i = 0; i < part.outputs.size(); ++i) {
      const bool large =
          outputs[i].bytes().size() * samples_.size() > std::min(kMostCarriedBytes, settings_.memory / 16);
      sample[graph_.value(part.outputs[i]).name()] = large ? spilled(outputs[i]) : outputs[i];
    }
  }

  void round(const std::vector<InputGroup*>& groups) {
    std::vector<std::pair<std::size_t, InputKnowledge>> work;
    for (InputGroup* group : groups) {
      const InputKnowledge known = group->inputs->finish();
      for (const std::size_t index : group->weights) {
        work.emplace_back(index, known);
        result_.factors[index].assign(known.factors.begin(), known.factors.end());
      }
      if (known.factors.empty()) continue;
      for (ChannelEdit& edit : input_edits(graph_, group->readers, known.factors))
        result_.input_edits.push_back(std::move(edit));
    }
    parallel_for(work.size(), workers_, [&](std::size_t i) {
      const auto& [index, known] = work[i];
      result_.weights[index] = round_weight(graph_, weights_[index], settings_.rounding, known, monitor_);
    });
    for (InputGroup* group : groups) group->inputs.reset();
  }

  std::vector<Sample> samples_to_probe(const Part& part) const {
    const auto may_widen = [&](Use reader) { return weights_[weight_of_[reader.node]].wider.has_value(); };
    std::vector<Sample> probed;
    if (std::ranges::none_of(part.readers, may_widen)) return probed;
    for (std::size_t i = 0, rows = 0; rows < settings_.probed_rows && i < std::min(samples_.size(), kMostProbedSamples);
         ++i) {
      std::size_t most = 1;
      for (const auto& [name, tensor] : probed.emplace_back(feed_of(part, samples_[i]))) {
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
      const std::size_t index = weight_of_[reader.node];
      if (!weights_[index].wider) continue;
      probes.push_back({graph_.node(reader.node).output()});
      if (reader.input == 1) probes.back().pattern = result_.weights[index].noise;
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
    const std::vector<double> gains = noise_gains(graph_of(graph_, part, input_types_, outputs), probes, samples,
                                                  stream, settings_.session, workers_, monitor_);
    for (std::size_t i = 0; i < nodes.size(); ++i) gains_[nodes[i]] = gains[i];
  }

  double harm_of(std::size_t index) const {
    const RoundedWeight& rounded = result_.weights[index];
    const double noise = std::accumulate(rounded.noise.begin(), rounded.noise.end(), 0.0) /
                         static_cast<double>(std::max<std::size_t>(rounded.noise.size(), 1));
    double harm = 0;
    for (const Use reader : weights_[index].readers)
      harm += gains_[reader.node] * (reader.input == 0 ? rounded.weight_error : noise);
    return harm;
  }

  const Graph& graph_;
  std::span<const StoredWeight> weights_;
  std::vector<Sample> samples_;  // each holds what the parts still to come read
  const GuidedSettings& settings_;
  Monitor& monitor_;
  std::vector<Part> parts_;
  std::deque<InputGroup> groups_;
  // By node.
  std::vector<std::size_t> weight_of_;
  std::vector<InputGroup*> group_of_;
  std::vector<double> gains_;
  std::vector<bool> follows_layer_;

  int workers_ = 1;
  std::vector<DataType> input_types_;  // of the current part
  RoundedWeights result_;
};

}  // namespace

RoundedWeights round_guided(const Graph& graph, std::span<const StoredWeight> weights, std::vector<Sample> samples,
                            const GuidedSettings& settings, Monitor& monitor) {
  return Guide(graph, weights, std::move(samples), settings, monitor).run();
}

std::uint64_t guided_memory(const Graph& graph, std::span<const StoredWeight> weights) {
  std::uint64_t most = 0;
  for (const Part& part : cut_into_parts(graph, matrix_readers(weights))) {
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
  return most;
}

}  // namespace octile
