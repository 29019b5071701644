// The last step: what still computes in float is stored in 8 bits, unless trials show that this hurts.

#include "plan/float_weights.h"

#include <algorithm>

#include "refine/policy.h"
#include "refine/steps.h"

namespace octile {
namespace {

// Each trial runs the model, and the weights that are left after these keep 16 bits.
constexpr int kMostStorageTrials = 12;

/// Tries the weights in 8 bits together, and halves a group that hurts.
void keep_harmless(Draft& draft, const std::vector<std::size_t>& weights, Evidence& evidence) {
  const Stage stage(evidence.monitor, "Judging");
  const Score before = evidence.score_of_current(draft);
  const auto set_bits = [&](std::span<const std::size_t> group, int bits) {
    for (const std::size_t index : group) draft.float_weights[index].bits = bits;
  };
  std::vector<std::span<const std::size_t>> pending = {weights};
  for (std::size_t next = 0; next < std::min<std::size_t>(pending.size(), kMostStorageTrials); ++next) {
    const std::span<const std::size_t> group = pending[next];
    set_bits(group, 8);
    if (is_harmless(before, evidence.score(draft), evidence.recipe.needs)) continue;
    set_bits(group, 16);
    if (group.size() > 1)
      pending.insert(pending.end(), {group.first(group.size() / 2), group.subspan(group.size() / 2)});
  }
}

/// Repair measured the user's metric with these weights in float. They widen until it holds again.
void keep_within_drop(Draft& draft, Evidence& evidence) {
  for (const int bits : {16, kFloatBits}) {
    const auto is_narrower = [&](const FloatWeight& weight) { return weight.bits < bits; };
    if (std::ranges::none_of(draft.float_weights, is_narrower)) continue;
    if (evidence.drop_of(realise(draft, evidence.target, evidence.monitor)) <= evidence.recipe.needs.max_drop) return;
    for (FloatWeight& weight : draft.float_weights) {
      if (is_narrower(weight))
        weight = {weight.value, bits, "with fewer bits, the metric falls by more than --max-drop"};
    }
  }
}

}  // namespace

Outcomes steps::store_float_weights(Draft& draft, Evidence& evidence) {
  const Recipe& recipe = evidence.recipe;
  std::vector<FloatWeight> weights =
      find_float_weights(draft, spare_unmeasured(draft, evidence.target), evidence.target);
  for (const FloatWeight& weight : weights) draft.float_weights.push_back({weight.value});
  const bool judges = recipe.runs_trials() && recipe.walk != Walk::in_parts && !recipe.goal.quantize_all &&
                      !weights.empty() && evidence.can_run_trials(draft);
  if (judges) evidence.score_of_current(draft);
  std::vector<std::size_t> doubtful;
  for (std::size_t i = 0; i < weights.size(); ++i) {
    if (weights[i].bits != 8 || !(judges || recipe.needs.of_accuracy())) continue;
    weights[i] = {weights[i].value, 16,
                  judges ? "trials did not show that 8 bits are harmless. --quantize-all overrules that"
                         : "8 bits could miss the accuracy that was asked for"};
    doubtful.push_back(i);
  }
  draft.float_weights = std::move(weights);
  if (judges && !doubtful.empty()) keep_harmless(draft, doubtful, evidence);
  if (recipe.needs.max_drop) keep_within_drop(draft, evidence);
  for (FloatWeight& weight : draft.float_weights) {
    if (weight.bits == 8) weight.reason.clear();
    // TensorRT's form has no 16-bit integers at all.
    if (weight.bits == 16 && (draft.float_type != DataType::float32 || evidence.target.activations.zero_point_zero ||
                              recipe.needs.min_sqnr > kDbOf16Bits))
      weight.bits = kFloatBits;
  }
  return kChangedQuietly;
}

}  // namespace octile
