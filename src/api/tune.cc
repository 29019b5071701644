#include "api/tune.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <set>

#include "base/fail.h"
#include "base/text.h"
#include "calibrate/lineage.h"
#include "calibrate/untaken.h"
#include "graph/order.h"
#include "plan/speed.h"
#include "verify/duel.h"
#include "verify/saturation.h"
#include "verify/timing.h"

namespace octile {
namespace {

constexpr double kDefaultSeconds = 60;

/// A candidate, in terms that outlast a change of rewrites.
struct Form {
  std::vector<std::string> rewrites;
  bool by_costs = true;                 ///< the target's costs decide about the layers that are not listed
  std::map<std::string, bool> integer;  ///< by layer
};

struct Built {
  Form form;
  std::vector<std::string> made;  ///< the rewrites that changed something
  Draft draft;                    ///< with its choices only
  std::vector<Decision> decisions;
  std::unique_ptr<LoadedModel> model;
};

/// What is tried on some layers together: the opposite of what most of them do now.
struct LayerGroup {
  std::string name;
  std::vector<std::string> layers;
};

const char* kind_of(const Layer& layer, double positions) {
  constexpr std::size_t kNarrow = 16;
  if (!layer.is_convolution()) return "matrix products";
  if (layer.kind == Layer::Kind::conv_transpose) return "transposed convolutions";
  if (positions <= 1) return "convolutions of one position";
  if (layer.is_depthwise()) return "depthwise convolutions";
  if (layer.inputs < kNarrow) return "convolutions with few inputs";
  return layer.outputs < kNarrow ? "convolutions with few outputs" : "other convolutions";
}

class Tuner {
 public:
  Tuner(Job& job, const Recipe& recipe, const StatisticsData& statistics)
      : job_(job),
        recipe_(recipe),
        statistics_(statistics),
        sample_(statistics.kept.front().sample),
        seconds_(job.options.tune_seconds.value_or(kDefaultSeconds)),
        stage_(job.monitor, "Tuning", static_cast<std::size_t>(std::ceil(seconds_)), "second"),
        session_(job.resources.session) {
    session_.threads =
        threads_for_timing(count_products(job.graph(), measured_sizes(job.graph(), statistics)), job.resources.threads);
  }

  double run(Draft& draft, Report& report) && {
    best_ = draft_of({job_.rewritten().made});
    best_.model = load(realised_);
    challenge({best_.form.rewrites, false}, "every layer in integer");
    if (recipe_.may_rewrite && job_.options.rewrites.empty()) {
      for (const std::string& name : rewrite_names()) toggle(name);
    }
    if (!recipe_.goal.quantize_all) {
      for (const LayerGroup& group : layer_groups()) flip(group);
    }
    job_.rewrite(best_.form.rewrites);
    const double speedup = duel(*load(job_.reference()), *best_.model, sample_, job_.monitor);
    const std::string tried =
        text("{}{}", counted(tried_, "candidate"), is_late() ? ", until --tune-seconds ran out" : "");
    draft = std::move(best_.draft);
    report.refinements.push_back({"tuning", !changes_.empty(),
                                  changes_.empty() ? text("the portable choice is the fastest of {}", tried)
                                                   : text("{:.2f} times the portable choice's speed, from {}: {}",
                                                          gain_, tried, joined(changes_, "; "))});
    return speedup;
  }

 private:
  double elapsed() const { return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count(); }
  bool is_late() const { return elapsed() >= seconds_; }

  std::unique_ptr<LoadedModel> load(const Graph& graph) const {
    return job_.backend->load(graph, session_, Floats::runtime_default);
  }

  /// Also leaves the candidate's model, with plain ranges and nearest codes, in `realised_`.
  Built draft_of(Form form) {
    job_.rewrite(form.rewrites);
    const Graph& graph = job_.rewritten().graph;
    StatisticsData statistics{.values = statistics_.values};
    carry_over(job_.rewritten(), statistics);
    Draft draft = choose(graph, job_.target, recipe_.goal, job_.scopes);
    const Choices allowed = draft.choices;
    if (form.by_costs && !recipe_.goal.quantize_all) {
      spare_slow_layers(graph, job_.target, SpeedModel(graph, job_.target, measured_sizes(graph, statistics)),
                        draft.choices, job_.monitor);
    }
    for (const auto& [name, integer] : form.integer) {
      const NodeId id = graph.find_node(name);
      if (id == kNone || !allowed[id] || !allowed[id]->negotiable()) continue;
      draft.choices[id] =
          integer ? allowed[id] : Choice{Precision::floating, Cause::slower, "it is faster in float on this machine"};
    }
    store_slow_weights(graph, draft.choices);

    Draft plain = draft;
    plain.ranges = RangeChooser(graph, job_.target, {.method = Method::minmax, .refined = false}, job_.scopes)
                       .choose_all(graph, statistics, job_.resources.threads);
    settle_untaken_branches(statistics, job_.target, plain);
    // Tables and other stored weights are the same in every candidate, and slow to round.
    for (const Weight& weight : plain.weights) {
      for (const Use reader : weight.format ? weight.readers : std::vector<Use>())
        plain.choices[reader.node] = Choice();
    }
    std::vector<Decision> decisions = decisions_of(graph, spare_unmeasured(plain, job_.target));
    measure_weights(plain, job_.resources.threads, job_.monitor);
    auto [equalised, plan] = make_plan(std::move(plain), job_.target);
    realised_ = job_.backend->emit_in_format(std::move(equalised), plan, job_.target, job_.options, job_.monitor);
    return {std::move(form), job_.rewritten().made, std::move(draft), std::move(decisions)};
  }

  void challenge(Form form, const std::string& change) {
    // Less than this is within the noise of timing, and may cost accuracy.
    constexpr double kLeastGain = 1.015;
    if (is_late()) return;
    Built built = draft_of(std::move(form));
    const auto alike = [](const Decision& a, const Decision& b) { return a.precision == b.precision; };
    if (built.made == best_.made && std::ranges::equal(built.decisions, best_.decisions, alike)) return;
    ++tried_;
    built.model = load(realised_);
    double gain = duel(*best_.model, *built.model, sample_, job_.monitor);
    // A close win must repeat.
    if (gain >= kLeastGain && gain < kLeastGain * kLeastGain * kLeastGain)
      gain = std::min(gain, duel(*best_.model, *built.model, sample_, job_.monitor));
    const auto second = static_cast<std::size_t>(std::min(elapsed(), seconds_));
    stage_.advance(second - std::exchange(shown_seconds_, second));
    if (gain < kLeastGain) return;
    gain_ *= gain;
    changes_.push_back(change);
    best_ = std::move(built);
  }

  void toggle(const std::string& name) {
    Form form = best_.form;
    const bool was_on = std::erase(form.rewrites, name) > 0;
    if (!was_on) form.rewrites.push_back(name);
    challenge(std::move(form), text("{} the rewrite '{}'", was_on ? "without" : "with", name));
  }

  void flip(const LayerGroup& group) {
    const auto is_integer_now = [&](const std::string& name) {
      const NodeId id = best_.draft.graph.find_node(name);
      return id != kNone && best_.draft.choices[id] && best_.draft.choices[id]->takes_quantizers();
    };
    const auto integers = std::ranges::count_if(group.layers, is_integer_now);
    for (const bool integer : {true, false}) {
      // A model with no integer layer at all is not what the user asked for, and repair decides about that.
      if (integers == (integer ? std::ssize(group.layers) : 0) || (!integer && integers == integer_layers())) continue;
      Form form = best_.form;
      for (const std::string& name : group.layers) form.integer[name] = integer;
      challenge(std::move(form), text("{} in {}", group.name, integer ? "integer" : "float"));
    }
  }

  std::ptrdiff_t integer_layers() const {
    return std::ranges::count_if(best_.decisions,
                                 [](const Decision& each) { return each.layer && is_integer(each.precision); });
  }

  /// The layers of each kind, and then ever shorter stretches that take like shares of the time.
  std::vector<LayerGroup> layer_groups() {
    job_.rewrite(best_.form.rewrites);
    const Graph& graph = job_.rewritten().graph;
    StatisticsData statistics{.values = statistics_.values};
    carry_over(job_.rewritten(), statistics);
    const SpeedModel speed(graph, job_.target, measured_sizes(graph, statistics));
    const Choices allowed = choose(graph, job_.target, recipe_.goal, job_.scopes).choices;
    std::vector<NodeId> layers = ordered_nodes(graph);
    std::erase_if(layers,
                  [&](NodeId id) { return !allowed[id] || !allowed[id]->negotiable() || !layer_of(graph, id); });

    std::map<std::string, std::vector<std::string>> kinds;
    double total = 0;
    for (const NodeId id : layers) {
      const Layer layer = layer_of(graph, id).value_or(Layer());
      const double positions = speed.sizes()[graph.node(id).output()] / static_cast<double>(layer.outputs);
      kinds[kind_of(layer, positions)].push_back(graph.node(id).name());
      total += speed.node_time(id, false);
    }
    std::vector<LayerGroup> groups;
    for (auto& [name, members] : kinds) groups.push_back({name, std::move(members)});
    std::set<std::vector<std::string>> seen;
    for (const double parts : {3.0, 6.0, 12.0}) {
      std::vector<std::string> stretch;
      double time = 0;
      for (const NodeId id : layers) {
        stretch.push_back(graph.node(id).name());
        time += speed.node_time(id, false);
        if (time < total / parts && id != layers.back()) continue;
        if (seen.insert(stretch).second) {
          const std::string first = stretch.size() > 1 ? text("'{}' to ", stretch.front()) : "";
          groups.push_back({text("{}'{}'", first, stretch.back()), stretch});
        }
        stretch.clear();
        time = 0;
      }
    }
    return groups;
  }

  Job& job_;
  const Recipe& recipe_;
  const StatisticsData& statistics_;
  const Sample& sample_;
  double seconds_;
  Stage stage_;
  SessionSettings session_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  std::size_t shown_seconds_ = 0, tried_ = 1;
  Graph realised_;
  Built best_;
  double gain_ = 1;
  std::vector<std::string> changes_;
};

}  // namespace

Options for_this_processor(Options options) {
  const Target target = target_for(options);
  const Backend& backend = backend_for(target);
  if (!backend.installed()) {
    fail_input("--tune times candidates on {}, which {}. Run 'pip install {} --upgrade'", target.runtime.title,
               backend.absence(), target.runtime.name);
  }
  constexpr std::int32_t kFullRange = 127;
  if (target.weights.limit < kFullRange && options.activations == Activations::int8 && !saturates(backend))
    options.full_range_weights = true;
  return options;
}

double tune(Job& job, const Recipe& recipe, const StatisticsData& statistics, Draft& draft, Report& report) {
  const std::vector<std::string> checked = job.rewritten().made;
  const double speedup = Tuner(job, recipe, statistics).run(draft, report);
  if (job.rewritten().made != checked) job.check_preparation(statistics.kept.front().sample);
  return speedup;
}

bool tuning_would_pay(double expected_speedup, const Verification& checked) {
  // A model that takes less is all overhead, which no choice changes.
  constexpr double kLeastMs = 1;
  constexpr double kPoorFit = 0.6, kSlight = 1.2;
  const std::optional<double> speedup = checked.speedup_over_float32();
  if (!speedup || !checked.timing || checked.timing->noisy || checked.float_ms < kLeastMs) return false;
  return *speedup < kPoorFit * expected_speedup || (*speedup < kSlight && *speedup < expected_speedup / kSlight);
}

void suggest_tuning(double expected_speedup, const Verification& checked, Monitor& monitor) {
  if (!tuning_would_pay(expected_speedup, checked)) return;
  monitor.note(
      text("the target's costs promised {:.1f} times float's speed, which this machine does not reach. --tune "
           "times the candidates here, and would likely find a faster result",
           expected_speedup));
}

}  // namespace octile
