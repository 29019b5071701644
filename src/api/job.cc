#include "api/job.h"

#include <algorithm>

#include "base/fail.h"
#include "base/platform/system.h"
#include "base/text.h"
#include "calibrate/sample_sizes.h"
#include "data/source.h"
#include "graph/layers.h"
#include "io/onnx.h"
#include "prepare/bake_preprocessing.h"
#include "prepare/edits.h"
#include "prepare/input_shapes.h"
#include "verify/in_parts.h"

namespace octile {
namespace {

/// The first opset whose QuantizeLinear has the types and granularities asked for.
std::int64_t least_opset(const Options& options) {
  const bool wide =
      options.activations == Activations::int16 ||
      std::ranges::any_of(options.overrides, [](const Override& each) { return each.precision == Precision::int16; });
  if (wide) return 21;
  return options.activations == Activations::fp8 ? 19 : 13;
}

/// Whether a rule of the user's speaks of the node as it is. A layer stays a layer, so most overrides still hold.
bool is_bound(const Graph& graph, const Node& node, const Scopes& scopes) {
  const auto binds = [&](const Scopes::Overridden& each) {
    const ValueId tensor = each.tensor.empty() ? kNone : graph.find_value(each.tensor);
    if (tensor != kNone && std::ranges::count(node.inputs(), tensor) + std::ranges::count(node.outputs(), tensor) > 0)
      return true;
    const bool in_blocks =
        each.settings.precision == Precision::weights4 || each.settings.granularity == Granularity::block;
    return each.covers(node) && (each.settings.range || in_blocks || !counts_as_layer(graph, node));
  };
  return !scopes.exclusion_of(node).empty() || std::ranges::any_of(scopes.overrides, binds);
}

/// A result is checked on the runtime that is installed, so it must not need a later one.
Target target_here(const Options& options) {
  Target target = target_for(options);
  if (const std::optional<Release> installed = backend_for(target).release()) keep_to_release(target, *installed);
  return target;
}

bool stays_in_parts(const Graph& graph, const Options& options) {
  return options.mode > Mode::dynamic && weight_bytes(graph) > kLargeModelBytes;
}

}  // namespace

Job::Job(const ModelSource& model, Options checked, const Control& control, bool fuse, bool exposes)
    : path(model.path),
      options(with_mode_settled(std::move(checked))),
      monitor(control),
      target(target_here(options)),
      exposes_layers(exposes) {
  const Stage stage(monitor, "Preparing");
  resources.threads = allowed_threads(options);
  resources.allowed = allowed_memory(options);
  resources.session = {.threads = resources.threads, .op_libraries = options.op_library, .stop = control.stop};
  resources.session.limit = {options.sample_timeout.value_or(kDefaultSampleSeconds), &monitor};
  add_options(*monitor.files(), options);
  original = read_onnx(model, monitor);
  scopes = resolve_scopes(original, options);
  freeze_excluded(original, scopes);
  prepared_ = prepare(with_input_shapes(original, parse_input_shapes(original, options.input_shape)),
                      {.least_opset = std::max(least_opset(options), target.least_opset),
                       .most_opset = target.most_opset,
                       .fuse = fuse,
                       .exposes_layers = exposes,
                       .restores_weights = options.mode <= Mode::dynamic && !target.runtime.compiles,
                       .session = resources.session},
                      monitor);
  if (options.float_type == FloatType::float32 && !prepared_.widened)
    fail_input("--float-type float32 has no effect, since '{}' computes in that already; leave it out",
               original.facts.label);
  if (options.float_type == FloatType::float16 && halves().type == DataType::float16)
    fail_input("--float-type float16 has no effect, since '{}' keeps that type by default; leave it out",
               original.facts.label);
  if (const std::vector<std::string>& frozen = original.facts.defaulted_inputs; !frozen.empty()) {
    monitor.note(text("{} with a default value can no longer be fed, and will keep that value: {}",
                      counted(frozen.size(), "input"), listed(frozen, 3)));
  }
  if (halves().type == DataType::bfloat16) {
    fingerprint();
    make_runnable(original, monitor);
  }
  // nncase bakes preprocessing in by itself.
  if (options.bake_preprocessing && !target.runtime.compiles) {
    bake_preprocessing(baked_.emplace(prepared_.graph), options);
  }
  rewritten_.graph = graph();
}

void Job::rewrite(std::vector<std::string> names) {
  RewriteRequest request{std::move(names)};
  for (const NodeId id : request.names.empty() ? std::vector<NodeId>() : live_nodes(graph())) {
    const Node& node = graph().node(id);
    if (!node.frozen && is_bound(graph(), node, scopes)) request.spared.push_back(node.name());
  }
  rewritten_ = octile::rewrite(graph(), request, monitor);
}

Options Job::data_options() const {
  Options adjusted = options;
  // No run fits in less than this. Reading one sample then goes ahead, so that the plan can name all that is needed.
  constexpr std::uint64_t kLeastLimit = 44'000'000;
  if (options.max_memory) adjusted.max_memory = std::max(*options.max_memory, kLeastLimit);
  if (!baked_) {
    adjusted.bake_preprocessing.reset();
    adjusted.input_size.reset();
  }
  return adjusted;
}

MemoryNeeds Job::needs_for_one_run(const Sample& sample) {
  return needs_on(graph(), sample, resources.session, resources.allowed, monitor,
                  {.may_load = !stays_in_parts(graph(), options)});
}

FeedContext Job::feed_context() {
  return {graph(),
          path,
          options,
          resources.session,
          monitor,
          [this](const Sample& feed) {
            choose_resources(needs_for_one_run(feed), options, monitor.stop_token()); }};
}

Data Job::feeds(const Data& data, Steps steps) { return feeds_for(data, feed_context(), steps); }

const std::string& Job::fingerprint() {
  if (fingerprint_.empty()) fingerprint_ = octile::fingerprint(original);
  return fingerprint_;
}

void Job::fit_in_memory(const Sample* sample, const Holdings& holdings) {
  const auto total = [&](const MemoryNeeds& own) { return needs_for(own, holdings, target.runtime).least(); };
  const MemoryNeeds of_model = sample == nullptr ? estimate_memory(graph(), estimate_sizes(graph()))
                                                 : needs_on(graph(), *sample, resources.session, resources.allowed,
                                                            monitor, {total, !stays_in_parts(graph(), options)});
  needs = needs_for(of_model, holdings, target.runtime);
  const bool is_large = of_model.weights > kLargeModelBytes;
  if (holdings.checks && holdings.in_parts > 0 && (is_large || needs.least() > resources.allowed)) {
    Holdings by_parts = holdings;
    by_parts.checked_part = weights_in_largest_part(graph());
    const MemoryNeeds less = needs_for(of_model, by_parts, target.runtime);
    checks_in_parts = less.least() < needs.least() || (is_large && 2 * by_parts.checked_part < of_model.weights);
    if (checks_in_parts) needs = less;
  }
  try {
    const RunLimit limit = resources.session.limit;
    resources = choose_resources(needs, options, monitor.stop_token());
    resources.session.limit = limit;
  } catch (const Error& error) {
    Holdings unchecked = holdings;
    unchecked.checks = false;
    if (needs_for(of_model, unchecked, target.runtime).least() > resources.allowed) throw;
    fail_limit("{}. Only the final check needs that much, and --no-verify leaves it out", error.what());
  }
}

void Job::check_preparation(const Sample& sample) {
  const bool rewrote = !rewritten_.made.empty();
  if (!prepared_.rewritten && !rewrote) return;
  const Stage stage(monitor, "Preparing");
  SessionSettings alone = resources.session;
  alone.threads = resources.threads;
  const Options plain{.input = options.input, .image_size = options.image_size, .max_memory = options.max_memory};
  if (prepared_.rewritten && (baked_ || !rewrote)) {
    check_prepared(original, prepared_, baked_ ? synthetic_sample(prepared_.graph, plain, 0) : sample, alone);
  }
  if (rewrote) {
    check_prepared(reference(), {.graph = rewritten_.graph, .widened = prepared_.widened && !baked_}, sample, alone);
  }
  platform::trim_heap();
}

}  // namespace octile
