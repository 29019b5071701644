#include "api/memory.h"

#include <algorithm>
#include <unordered_set>

#include "base/fail.h"
#include "base/platform/system.h"
#include "base/text.h"

namespace octile {
namespace {

// The float model's answer, and the result's as the runtime holds it and as it is copied out.
constexpr std::uint64_t kCheckedCopies = 3;
// A probe holds the part's exact and disturbed outputs, and its taps copy them.
constexpr std::uint64_t kProbedCopies = 3;
// The runtime reads a part's weights, widens those of 16 bits, and packs a copy.
constexpr double kCheckedPartCopies = 2.5;
// The library with nothing loaded.
constexpr std::uint64_t kOwnBytes = 30'000'000;

}  // namespace

std::uint64_t widened_kernel_bytes(const Draft& draft) {
  const auto computes_in_float = [&](const Use& use) {
    return !draft.choices[use.node] || !is_integer(draft.choices[use.node]->precision);
  };
  std::uint64_t bytes = 0;
  for (ValueId id = 0; id < static_cast<ValueId>(draft.graph.value_limit()); ++id) {
    const Value& value = draft.graph.value(id);
    if (value.constant.shape().size() == 4 && std::ranges::any_of(value.uses(), computes_in_float))
      bytes += value.constant.bytes().size();
  }
  return bytes;
}

std::uint64_t rewritten_bytes(const Graph& prepared, const Graph& rewritten) {
  std::unordered_set<const void*> counted;
  for (ValueId id = 0; id < static_cast<ValueId>(prepared.value_limit()); ++id)
    counted.insert(prepared.value(id).constant.bytes().data());
  std::uint64_t bytes = 0;
  for (ValueId id = 0; id < static_cast<ValueId>(rewritten.value_limit()); ++id) {
    const Tensor& constant = rewritten.value(id).constant;
    if (constant.origin() == nullptr && counted.insert(constant.bytes().data()).second)
      bytes += constant.bytes().size();
  }
  return bytes;
}

MemoryNeeds needs_for(MemoryNeeds of_model, const Holdings& holdings, const RuntimeFacts& runtime) {
  MemoryNeeds whole = of_model, parts = of_model;
  parts.fixed = holdings.in_parts;
  parts.each_worker = holdings.runs_parts ? of_model.each_worker + kProbedCopies * of_model.outputs : 1;
  parts.purpose = " for its largest layers";
  if (holdings.checks) {
    const std::uint64_t library = runtime.library_megabytes * std::uint64_t{1'000'000};
    whole.fixed += library + holdings.widened +
                   static_cast<std::uint64_t>(runtime.more_weight_copies * static_cast<double>(of_model.weights)) +
                   kCheckedCopies * of_model.outputs;
    parts.fixed += library + kOwnBytes + 2 * of_model.outputs;
    if (holdings.checked_part > 0) {
      const double copies = kCheckedPartCopies + runtime.more_weight_copies;
      whole.fixed =
          std::min(whole.fixed, library + 2 * kOwnBytes + holdings.plan + kCheckedCopies * of_model.outputs +
                                    static_cast<std::uint64_t>(copies * static_cast<double>(holdings.checked_part)));
      whole.purpose = parts.purpose;
    }
  }
  MemoryNeeds most = holdings.in_parts == 0 || (holdings.checks && whole.least() > parts.least()) ? whole : parts;
  most.fixed += holdings.more;
  return most;
}

PeakWatch::PeakWatch()
    : hosts_(std::max(platform::resident_memory(), kOwnBytes) - kOwnBytes),
      earlier_peak_(platform::peak_resident_memory()) {}

void PeakWatch::warn_if_over(std::optional<std::uint64_t> limit, Monitor& monitor) const {
  const std::uint64_t peak = platform::peak_resident_memory();
  // A peak from before this call belongs to the program that made it.
  if (!limit || peak <= earlier_peak_ || peak - hosts_ <= *limit) return;
  monitor.warn(text("this run took {} of memory, over the {} of --max-memory, since its needs were underestimated",
                    size_text(peak - hosts_), size_text(*limit)));
}

}  // namespace octile
