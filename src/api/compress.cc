#include "api/compress.h"

#include <algorithm>

#include "api/deliver.h"
#include "api/provider.h"
#include "base/fail.h"
#include "base/parallel.h"
#include "base/platform/system.h"
#include "base/text.h"
#include "calibrate/pass.h"
#include "emit/emit.h"
#include "graph/convert.h"
#include "plan/sizes.h"
#include "refine/round/guided_rounding.h"

namespace octile {
namespace {

// The program with nothing loaded.
constexpr std::uint64_t kProcessBytes = 45'000'000;
// Codes beyond this go to temporary files.
constexpr std::uint64_t kMostHeldCodes = 64'000'000;

bool is_on(const Options& options, Refinement refinement) {
  return options.effort != Effort::quick && std::ranges::count(options.without, refinement) == 0;
}

bool spends_bits(const Options& options) {
  if (options.mode != Mode::weights4 || std::ranges::count(options.without, Refinement::repair) > 0) return false;
  return options.max_bits || (options.effort != Effort::quick && !options.quantize_all);
}

void refuse_idle_options(const Options& options, bool has_data) {
  const auto refuse = [&](bool given, std::string_view what, std::string_view why) {
    if (given) fail_input("{} has no effect with --mode {}{}; leave it out", what, name_of(options.mode), why);
  };
  refuse(options.power_of_two, "--power-of-two", "");
  refuse(options.symmetric_activations, "--symmetric-activations", "");
  refuse(options.resume, "--resume", ", which keeps no statistics");
  refuse(static_cast<bool>(options.metric), "a metric", ", where --max-bits decides how many layers get 8 bits");
  for (const Refinement refinement : options.without) {
    const std::string what = text("--without {}", name_of(refinement));
    refuse(refinement == Refinement::bias_correction, what, ", which changes no bias");
    refuse(options.mode == Mode::weights8 && (refinement == Refinement::ranges || refinement == Refinement::repair),
           what, "");
    refuse(!has_data && (refinement == Refinement::rounding || refinement == Refinement::equalisation), what,
           " and no data");
  }
}

struct Footprint {
  std::uint64_t held = 0;         ///< the process and the plan
  std::uint64_t each_thread = 0;  ///< the largest weight's codes, twice, and slabs of its floats
  bool spills = false;
};

Footprint footprint_of(const Job& job, std::span<const StoredWeight> weights) {
  constexpr std::uint64_t kSlabs = 48'000'000;
  Footprint footprint{kProcessBytes};
  std::uint64_t codes = 0;
  for (const StoredWeight& weight : weights) {
    const Use reader = weight.readers.front();
    const std::uint64_t size = job.graph().constant(job.graph().node(reader.node).input(reader.input))->size();
    codes += size;
    if (weight.format.block != 0) footprint.held += size / weight.format.block * 8;
    footprint.each_thread =
        std::max(footprint.each_thread, weight.matrix ? (2 * size) + std::min(kSlabs, 12 * size) : 13 * size);
  }
  footprint.spills = 2 * codes > std::min(kMostHeldCodes, allowed_memory(job.options) / 8);
  if (!footprint.spills) footprint.held += 2 * codes;
  return footprint;
}

/// The samples, of which the first are for the final check.
struct Samples {
  StatisticsData statistics;
  std::optional<std::size_t> available;
};

Samples read_samples(Job& job, const Data& data) {
  Samples samples;
  const Options options = job.data_options();
  if (data.empty()) {
    if (!options.no_verify) samples.statistics.kept.push_back({.sample = synthetic_sample(job.graph(), options, 0)});
    return samples;
  }
  const std::size_t usual = options.effort == Effort::quick ? 8 : options.effort == Effort::standard ? 128 : 512;
  const std::size_t most = options.effort == Effort::quick ? usual : options.samples.value_or(usual);
  PeekedSource source(open_source(data, job.graph(), options, job.monitor, &job.original), job.monitor);
  Stage stage(job.monitor, "Reading samples", source.chosen().value_or(0), "sample");
  Keeper keeper({most, 2, std::min<std::uint64_t>(400'000'000, allowed_memory(options) / 8)}, samples.statistics.kept);
  std::size_t feeds = 0;
  while (const std::optional<Item> item = source.next()) {
    const std::vector<Sample> loaded = item->load();
    for (const Sample& feed : loaded) keeper.offer(feed);
    feeds += loaded.size();
    if (!loaded.empty()) samples.statistics.samples += item->samples;
    stage.advance(item->samples);
  }
  const std::size_t kept = samples.statistics.kept.size();
  if (kept < feeds) samples.statistics.samples = std::max<std::size_t>(samples.statistics.samples * kept / feeds, 1);
  samples.available = source.available();
  return samples;
}

/// The check holds the whole float model, which nothing else here does.
Delivery start_check(Job& job, const StatisticsData& statistics) {
  if (job.options.no_verify) return {job, {}, 0};
  const Sample& first = statistics.kept.front().sample;
  try {
    job.fit_in_memory(&first, 0);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::limit) throw;
    fail_limit("{}. Only the final check needs that much, and --no-verify leaves it out", error.what());
  }
  job.check_preparation(first);
  const double products = count_products(job.graph(), estimate_sizes(job.graph()));
  const std::size_t count = samples_to_check(job, statistics.kept.size(), products);
  Delivery delivery(job, check_samples(statistics, count), products);
  for (ValueId id = 0; id < static_cast<ValueId>(job.original.value_limit()); ++id)
    release_mapped(job.original.value(id).constant);
  return delivery;
}

class Compressor {
 public:
  Compressor(Job& job, bool has_data)
      : job_(job),
        options_(job.options),
        graph_(job.graph()),
        guided_(has_data && options_.effort != Effort::quick),
        chosen_(choose_weights(graph_, job.target, options_, job.scopes, guided_)) {
    const Footprint footprint = footprint_of(job, chosen_.weights);
    const std::uint64_t allowed = allowed_memory(options_);
    const std::uint64_t least =
        footprint.held + footprint.each_thread + (guided_ ? guided_memory(graph_, chosen_.weights) : 0);
    if (least > allowed) {
      fail_limit("this model's largest layers need about {} of memory, but only {} may be taken. {}", size_text(least),
                 size_text(allowed), options_.max_memory ? "Raise --max-memory" : "Free some");
    }
    // Further threads may add this much even where more is free, so that memory follows the largest layer.
    constexpr std::uint64_t kThreadAllowance = 400'000'000;
    const std::uint64_t room = std::min(allowed - least, kThreadAllowance);
    threads_ =
        static_cast<int>(std::min<std::uint64_t>(allowed_threads(options_), 1 + (room / (footprint.each_thread + 1))));
    rounding_ = {is_on(options_, Refinement::ranges), is_on(options_, Refinement::rounding), footprint.spills,
                 job.target.least_scale};
  }

  bool guided() const { return guided_; }

  void round(std::vector<Sample> samples) {
    if (!guided_) return round_unguided();
    const std::size_t probed_rows = options_.effort == Effort::thorough ? 2048 : 256;
    GuidedSettings settings{.rounding = rounding_,
                            .scale_inputs = is_on(options_, Refinement::equalisation),
                            .probed_rows = spends_bits(options_) ? probed_rows : 0,
                            .threads = allowed_threads(options_),
                            .memory = allowed_memory(options_),
                            .session = job_.resources.session};
    settings.session.threads = 1;
    settings.session.provider = usable_provider(options_.provider, job_.monitor);
    rounded_ = round_guided(graph_, chosen_.weights, std::move(samples), settings, job_.monitor);
  }

  void widen_sensitive() {
    if (!spends_bits(options_)) return;
    raised_ = spend_bits(chosen_, rounded_.harms, options_.max_bits.value_or(kDefaultMaxBits));
    const Stage stage(job_.monitor, "Rounding");
    parallel_for(raised_.size(), threads_, [&](std::size_t i) {
      const std::size_t index = raised_[i];
      rounded_.weights[index] =
          round_weight(graph_, chosen_.weights[index], rounding_, {rounded_.factors[index]}, job_.monitor);
    });
  }

  std::vector<RefinementOutcome> outcomes() const {
    const auto count = [](const auto& list, auto test) {
      return static_cast<std::size_t>(std::ranges::count_if(list, test));
    };
    std::vector<RefinementOutcome> outcomes;
    const auto add = [&](bool tried, Refinement refinement, std::size_t weights, std::string_view what) {
      if (tried)
        outcomes.push_back(
            {std::string(name_of(refinement)), weights > 0, text("{} {}", counted(weights, "weight"), what)});
    };
    add(rounding_.search && options_.mode == Mode::weights4, Refinement::ranges,
        count(chosen_.weights, [](const StoredWeight& weight) { return weight.format.bits == 4; }),
        "with searched scales");
    add(guided_ && is_on(options_, Refinement::equalisation), Refinement::equalisation,
        count(rounded_.factors, [](const auto& factors) { return !factors.empty(); }), "scaled to suit the inputs");
    add(guided_ && rounding_.compensate, Refinement::rounding,
        count(rounded_.weights, [](const RoundedWeight& weight) { return !weight.noise.empty(); }),
        "with errors compensated");
    add(spends_bits(options_), Refinement::repair, raised_.size(), "raised to 8 bits");
    return outcomes;
  }

  /// Fills the plan, and returns the model to emit it on. That lacks the edits of the weights, which the codes replace.
  Graph finish(Plan& plan) && {
    if (const double bits = average_bits(chosen_.weights); bits > 0)
      job_.monitor.note(text("the matrix products' weights take {:.2f} bits on average, with their scales", bits));
    plan.target = job_.target.name;
    plan.decisions = decisions_of(graph_, chosen_.choices);
    plan.equalisation = std::move(rounded_.input_edits);
    Graph equalised = graph_;
    apply_channel_edits(equalised, plan.equalisation);
    for (std::size_t index = 0; index < chosen_.weights.size(); ++index) {
      const StoredWeight& weight = chosen_.weights[index];
      const Use first = weight.readers.front();
      Site site{.value = graph_.value(graph_.node(first.node).input(first.input)).name(),
                .quantizer = index,
                .codes = std::move(rounded_.weights[index].codes)};
      for (const Use reader : weight.readers) site.readers.push_back({graph_.node(reader.node).name(), reader.input});
      if (!rounded_.factors[index].empty())
        plan.equalisation.push_back(
            {site.readers, weight.matrix->transposed ? 0 : 1, std::move(rounded_.factors[index])});
      plan.sites.push_back(std::move(site));
      plan.quantizers.emplace_back(std::move(rounded_.weights[index].quantizer)).sites = {index};
    }
    return equalised;
  }

 private:
  /// With nothing known of the inputs, a layer's harm is taken to be its weights' relative error.
  void round_unguided() {
    const std::size_t count = chosen_.weights.size();
    rounded_.weights.resize(count);
    rounded_.factors.resize(count);
    rounded_.harms.resize(count);
    Stage stage(job_.monitor, "Rounding", count, "weight");
    parallel_for(count, threads_, [&](std::size_t index) {
      rounded_.weights[index] = round_weight(graph_, chosen_.weights[index], rounding_, {}, job_.monitor);
      rounded_.harms[index] = rounded_.weights[index].relative_error;
      stage.advance();
    });
  }

  Job& job_;
  const Options& options_;
  const Graph& graph_;
  bool guided_;
  WeightChoices chosen_;
  int threads_ = 1;
  RoundingSettings rounding_;
  RoundedWeights rounded_;
  std::vector<std::size_t> raised_;
};

}  // namespace

bool is_weights_only(Mode mode) { return mode == Mode::weights4 || mode == Mode::weights8; }

Result compress_weights(Job& job, const Data& data) {
  refuse_idle_options(job.options, !data.empty());
  const std::shared_ptr<ResultState> result = start_result(job);
  Compressor compressor(job, !data.empty());
  auto [statistics, available] = read_samples(job, data);
  Delivery delivery = start_check(job, statistics);

  const std::size_t checked = delivery.samples();
  const bool held_out = !compressor.guided() || checked < statistics.kept.size();
  std::vector<Sample> steering;
  for (std::size_t i = held_out ? checked : 0; i < statistics.kept.size(); ++i)
    steering.push_back(statistics.kept[i].sample);
  statistics.kept.resize(checked);
  compressor.round(std::move(steering));
  compressor.widen_sensitive();

  result->report.samples = statistics.samples;
  result->report.samples_available = available;
  result->report.refinements = compressor.outcomes();
  result->statistics = std::move(statistics);
  Graph equalised = std::move(compressor).finish(result->plan);
  platform::trim_heap();
  delivery.finish(std::move(equalised), *result, {held_out, data.empty()});
  return Result(result);
}

CompressionPreview preview_compression(const Job& job) {
  refuse_idle_options(job.options, true);
  const WeightChoices chosen = choose_weights(job.graph(), job.target, job.options, job.scopes, false);
  const Footprint footprint = footprint_of(job, chosen.weights);
  CompressionPreview preview{decisions_of(job.graph(), chosen.choices), footprint.held + footprint.each_thread};
  if (job.options.effort == Effort::quick) return preview;
  const Choices guided = choose_weights(job.graph(), job.target, job.options, job.scopes, true).choices;
  for (Decision& decision : preview.decisions) {
    const std::optional<Choice>& other = guided[job.graph().find_node(decision.node)];
    if (other && other->reason != decision.reason) decision.reason += "; with data, " + other->reason;
  }
  return preview;
}

}  // namespace octile
