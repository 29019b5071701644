#include "options/recipe.h"

#include <algorithm>
#include <array>

#include "base/fail.h"
#include "refine/steps.h"

namespace octile {
namespace {

constexpr std::uint64_t kMillion = 1'000'000;

/// For quick, standard and thorough.
constexpr std::array<Budget, 3> kBudgets = {{
    {.keep = {8, 1, 8 * kMillion}, .check_products = 1.5e10},
    {.keep = {128, 4, 80 * kMillion},
     .check_products = 4e10,
     .check_share = 4,
     .work = 1,
     .most_judging = 8,
     .enough_fitting = 4,
     .most_probes = 1500,
     .probed_rows = 256,
     .hessian_rows = 4096,
     .hessian_block = 576,
     .hessian_bytes = 130 * kMillion},
    {.keep = {512, 8, 400 * kMillion},
     .check_products = 5e11,
     .check_share = 4,
     .work = 15,
     .judge_share = 0.1,
     .most_judging = 32,
     .enough_fitting = 512,
     .most_probes = 20000,
     .ranks_all_layers = true,
     .probed_rows = 2048,
     .hessian_rows = 16384,
     .hessian_block = 2304,
     .hessian_bytes = 1000 * kMillion},
}};

Precision usual_precision(const Options& options) {
  if (options.mode == Mode::weights4) return Precision::weights4;
  if (options.mode == Mode::weights8) return Precision::weights8;
  if (options.mode == Mode::dynamic) return Precision::dynamic;
  return options.activations == Activations::int16 ? Precision::int16 : Precision::int8;
}

void list_steps_for_integers(const Options& options, const Target& target, Recipe& recipe) {
  using enum Acceptance;
  const auto add = [&](bool wanted, Recipe::Step step) {
    if (wanted) recipe.steps.push_back(step);
  };
  const bool ranges = recipe.allows(Refinement::ranges), equalises = recipe.allows(Refinement::equalisation);
  // A compiler chooses for itself which layers are integer.
  const bool ours = !target.runtime.compiles;
  const bool repairs = recipe.allows(Refinement::repair) && ours && !options.quantize_all;
  add(true, {steps::calibrate_ranges});
  add(options.mode != Mode::dynamic && !options.tune, {steps::spare_slow, always, true});
  add(true, {steps::correct_biases});
  add(repairs, {steps::use_float_gates, by_itself, true});
  // Equalising moves error into the weights, where GPTQ removes most of it. Judged alone, it often seems a loss. In 4
  // bits it often is one, which GPTQ's large gain would hide.
  const bool rounds = recipe.allows(Refinement::rounding);
  const bool together = equalises && rounds && options.weights != Weights::int4;
  add(together, {steps::smoothquant_and_gptq, unless_worse});
  add(equalises && !together, {steps::smoothquant, if_better});
  add(rounds, {.apply = steps::gptq, .acceptance = unless_worse, .is_fallback = together});
  add(rounds && target.weights.blocks && !options.overrides.empty(), {steps::round_in_parts, if_better});
  add(equalises, {steps::recalibrate});
  add(ranges && options.mode == Mode::automatic && options.format == Format::qdq,
      {steps::use_dynamic_ranges, if_better});
  const bool clips = ranges && options.activations != Activations::fp8;
  add(clips, {steps::clip_ranges, if_never_worse});
  add(repairs, {steps::use_float_activations, if_better, true});
  add(ours && !options.quantize_all, {steps::protect_discrete_choices, always, true});
  add(ranges && ours, {steps::unclip_sensitive_ranges, if_better});
  add(repairs, {steps::mix_precisions, by_itself});
  add(repairs && clips, {steps::clip_ranges_after_repair, if_never_worse});
  // A new scale for an input can change its weight's, where the bias is what limits that.
  add(recipe.runs_trials(), {steps::round_the_rest});
  add(ours, {steps::store_float_weights});
  // To spend a budget or meet a need well, repair must know each layer's part in the error, and judge on more samples.
  const bool has_budget = options.max_lifted || target.usual_lifted > 0 || options.weights == Weights::int4;
  if (has_budget) recipe.budget.probe_share *= 4;
  if (has_budget || recipe.needs.of_accuracy()) {
    recipe.budget.ranks_all_layers = true;
    recipe.budget.judge_share = kBudgets.back().judge_share;
    recipe.budget.most_judging = kBudgets.back().most_judging;
  }
  // 4-bit weights hang on how well GPTQ knows their inputs, so it gets what the most effort would give it.
  if (options.weights == Weights::int4 && recipe.runs_trials()) {
    recipe.budget.fit_share *= 4;
    recipe.budget.enough_fitting = kBudgets.back().enough_fitting;
    recipe.budget.hessian_rows = kBudgets.back().hessian_rows;
    recipe.budget.hessian_block = kBudgets.back().hessian_block;
    recipe.budget.hessian_bytes = kBudgets.back().hessian_bytes;
  }
  if (!ours) recipe.budget.keep = kBudgets[static_cast<std::size_t>(std::max(options.effort, Effort::standard))].keep;
}

void list_steps_for_weights(const Options& options, bool has_data, Recipe& recipe) {
  const bool narrow = options.mode == Mode::weights4;
  for (const Refinement refinement : options.without) {
    const bool needs_data = refinement == Refinement::rounding || refinement == Refinement::equalisation;
    const char* why = refinement == Refinement::bias_correction ? ", which changes no bias"
                      : needs_data                              ? (has_data ? nullptr : " and no data")
                      : narrow                                  ? nullptr
                                                                : "";
    if (why != nullptr)
      fail_input("--without {} has no effect with --mode {}{}; leave it out", name_of(refinement),
                 name_of(options.mode), why);
  }
  const bool spends = narrow && std::ranges::count(options.without, Refinement::repair) == 0 &&
                      (options.max_bits || (recipe.runs_trials() && !options.quantize_all));
  recipe.walk = Walk::in_parts;
  recipe.goal.steered = has_data && recipe.runs_trials();
  const auto is_integer_rule = [](const Override& rule) { return rule.precision >= Precision::dynamic; };
  recipe.splits_vocabulary = spends && recipe.goal.steered && std::ranges::none_of(options.overrides, is_integer_rule);
  KeepLimits& keep = recipe.budget.keep;
  keep = {recipe.runs_trials() ? options.samples.value_or(keep.most) : keep.most, 2, 400 * kMillion};
  if (!spends) recipe.budget.probed_rows = 0;

  if (recipe.goal.steered) recipe.steps.push_back({steps::round_in_parts});
  if (narrow && recipe.allows(Refinement::ranges)) recipe.steps.push_back({steps::search_scales});
  if (spends) recipe.steps.push_back({steps::spend_bits});
  recipe.steps.push_back({steps::round_the_rest});
  recipe.steps.push_back({steps::store_float_weights});
}

}  // namespace

Recipe recipe_for(const Options& options, const Target& target, bool has_data) {
  const auto is_on = [&](Refinement refinement) { return std::ranges::count(options.without, refinement) == 0; };
  Recipe recipe{.goal = {.usual = usual_precision(options),
                         .quantize_all = options.quantize_all,
                         .block_size = options.block_size,
                         .symmetric_weights = options.symmetric_weights,
                         .max_bits = options.max_bits,
                         .float32_scales = options.float32_scales,
                         .weights = options.weights},
                .ranges = {options.method, options.percentile, options.activations == Activations::int16,
                           is_on(Refinement::ranges)},
                .budget = kBudgets[static_cast<std::size_t>(options.effort)],
                .needs = {options.min_sqnr, options.min_speedup, options.max_drop, options.max_lifted},
                .task = options.task};
  using enum Refinement;
  for (const Refinement refinement : {bias_correction, rounding, ranges, equalisation, repair}) {
    if (is_on(refinement) && (recipe.runs_trials() || refinement == bias_correction))
      recipe.refinements.insert(refinement);
  }
  if (recipe.goal.weights_only()) {
    if (options.power_of_two)
      fail_input("--power-of-two has no effect with --mode {}; leave it out", name_of(options.mode));
    if (options.max_drop && options.mode == Mode::weights8)
      fail_input(
          "--max-drop has no effect with --mode weights8, which has no layers to raise. Check the result with 'octile "
          "evaluate'");
    list_steps_for_weights(options, has_data, recipe);
  } else {
    if (options.max_drop && target.runtime.compiles)
      fail_input("--max-drop cannot steer {}, which chooses for itself which layers are integer", target.runtime.title);
    list_steps_for_integers(options, target, recipe);
  }
  recipe.may_rewrite = options.mode <= Mode::fixed && options.ranges.empty() && !target.runtime.compiles;
  recipe.lists_candidates = (options.tune || options.effort == Effort::thorough) && !options.no_verify &&
                            target.runtime.runs_here && !recipe.needs.of_accuracy();
  return recipe;
}

Steps steps_for(const Options& options, const Graph& model) {
  const bool fixes_ranges = options.mode <= Mode::fixed;
  const bool refines = options.effort != Effort::quick;
  return fixes_ranges || (refines && model.find_value("use_cache_branch") != kNone) ? Steps::some : Steps::none;
}

std::size_t passages_to_write(const Options& options) {
  if (options.effort == Effort::quick || !options.stats.empty() || !options.ranges.empty()) return 0;
  const std::size_t more = options.effort == Effort::thorough ? 4 : 1;
  if (options.mode == Mode::weights4) return 64 * more;
  return options.mode == Mode::dynamic ? 24 * more : 0;
}

void check_has_ranges(const Options& options, bool has_data) {
  if (options.mode > Mode::fixed || has_data || !options.stats.empty() || !options.ranges.empty()) return;
  fail_input(
      "fixed ranges need samples. Give --data or --stats, or choose a --mode that needs none: dynamic, weights8 or "
      "weights4");
}

}  // namespace octile
