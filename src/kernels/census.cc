#include "kernels/census.h"

#include "kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/census.cc"
#include <hwy/foreach_target.h>
// foreach_target.h comes first.
#include <hwy/cache_control.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace octile::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using Floats = hn::ScalableTag<float>;
using Signed = hn::ScalableTag<std::int32_t>;
using Unsigned = hn::ScalableTag<std::uint32_t>;
using Bits = hn::Vec<Signed>;

constexpr std::size_t kLanes = hn::MaxLanes(Signed());
constexpr std::int32_t kMagnitude = 0x7fffffff;
constexpr std::int32_t kInfinity = 0x7f800000;

HWY_INLINE Bits load_bits(const float* values) { return hn::BitCast(Signed(), hn::LoadU(Floats(), values)); }
HWY_INLINE Bits magnitude_of(Bits bits) { return hn::And(bits, hn::Set(Signed(), kMagnitude)); }

/// The lanes past the end repeat the first value, which leaves the extremes alone.
HWY_INLINE Bits load_last_bits(const float* values, std::size_t count) {
  return hn::BitCast(Signed(), hn::LoadNOr(hn::Set(Floats(), values[0]), Floats(), values, count));
}

float without_negative_zero(std::uint32_t bits) { return (bits & kMagnitude) == 0 ? 0 : std::bit_cast<float>(bits); }

/// Extremes by integer comparisons, which NaN and denormals cannot disturb.
struct BitExtremes {
  Bits positive;
  hn::Vec<Unsigned> negative, least;

  HWY_INLINE void add(Bits bits) {
    positive = hn::Max(positive, bits);
    negative = hn::Max(negative, hn::BitCast(Unsigned(), bits));
    least = hn::Min(least, hn::BitCast(Unsigned(), bits));
  }

  /// False, with `census` left alone, unless every magnitude's bits are below `limit`.
  HWY_INLINE bool report(std::int32_t limit, Census& census) const {
    const std::int32_t top = hn::ReduceMax(Signed(), positive);
    const std::uint32_t bottom = hn::ReduceMax(Unsigned(), negative);
    if (top >= limit || static_cast<std::int32_t>(bottom & kMagnitude) >= limit) return false;
    const std::uint32_t inner = hn::ReduceMin(Unsigned(), least);
    census.high = without_negative_zero(top >= 0 ? static_cast<std::uint32_t>(top) : inner);
    census.low = without_negative_zero(bottom > kMagnitude ? bottom : inner);
    return true;
  }
};

HWY_INLINE BitExtremes no_extremes() { return {hn::Set(Signed(), -1), hn::Zero(Unsigned()), hn::Set(Unsigned(), ~0U)}; }

/// The slower way, for a chunk that may hold infinities or NaN.
Census careful_census(const float* values, std::size_t count) {
  const Signed d;
  const Bits none = hn::Set(d, kMagnitude);
  Bits low = none, high = hn::Neg(none);
  Census census;
  for (std::size_t i = 0; i < count; i += kLanes) {
    const auto present = hn::FirstN(d, count - i);
    const Bits bits = hn::BitCast(d, hn::LoadN(Floats(), values + i, count - i));
    const Bits magnitude = magnitude_of(bits);
    const auto finite = hn::And(present, hn::Lt(magnitude, hn::Set(d, kInfinity)));
    const Bits ordered = hn::IfNegativeThenElse(bits, hn::Neg(magnitude), magnitude);
    low = hn::Min(low, hn::IfThenElse(finite, ordered, low));
    high = hn::Max(high, hn::IfThenElse(finite, ordered, high));
    census.zeros += hn::CountTrue(d, hn::And(present, hn::Eq(magnitude, hn::Zero(d))));
    census.non_finite += hn::CountTrue(d, hn::AndNot(finite, present));
  }
  if (census.non_finite == count) return census;
  const std::int32_t least = hn::ReduceMin(d, low), most = hn::ReduceMax(d, high);
  census.low = least < 0 ? -std::bit_cast<float>(-least) : std::bit_cast<float>(least);
  census.high = most < 0 ? -std::bit_cast<float>(-most) : std::bit_cast<float>(most);
  return census;
}

Census chunk_census(const float* values, std::size_t count) {
  const Signed d;
  BitExtremes extremes = no_extremes(), others = no_extremes();
  Bits zeros = hn::Zero(d);
  std::size_t i = 0;
  for (; i + (2 * kLanes) <= count; i += 2 * kLanes) {
    const Bits first = load_bits(values + i), second = load_bits(values + i + kLanes);
    extremes.add(first);
    others.add(second);
    zeros = hn::Sub(zeros, hn::Add(hn::VecFromMask(d, hn::Eq(magnitude_of(first), hn::Zero(d))),
                                   hn::VecFromMask(d, hn::Eq(magnitude_of(second), hn::Zero(d)))));
  }
  extremes = {hn::Max(extremes.positive, others.positive), hn::Max(extremes.negative, others.negative),
              hn::Min(extremes.least, others.least)};
  Census census;
  census.zeros = static_cast<std::uint64_t>(hn::ReduceSum(d, zeros));
  for (; i < count; i += kLanes) {
    const Bits bits = load_last_bits(values + i, count - i);
    extremes.add(bits);
    census.zeros += hn::CountTrue(d, hn::And(hn::FirstN(d, count - i), hn::Eq(magnitude_of(bits), hn::Zero(d))));
  }
  return extremes.report(kInfinity, census) ? census : careful_census(values, count);
}

/// Lists the bins of a chunk's values. Increments of one counter wait for each other, so the two kinds of value that
/// come in crowds are left off the list: zeros, and those of one `common` bin, which are counted in a register.
struct BinLister {
  Bits fine_offset, side, common;
  BitExtremes extremes;
  std::int32_t* end;
  std::size_t non_zero;

  HWY_INLINE Bits bin_of(Bits bits) const {
    const Bits magnitude = magnitude_of(bits);
    const Bits fine = hn::Sub(hn::ShiftRight<BinLayout::kShift>(magnitude), fine_offset);
    return hn::Add(hn::Max(hn::ShiftRight<23>(magnitude), fine), hn::And(hn::BroadcastSignBit(bits), side));
  }

  template <bool kWhole = true>
  HWY_INLINE void add(Bits bits, std::size_t present = kLanes) {
    const Signed d;
    extremes.add(bits);
    const Bits bin = bin_of(bits);
    auto counted = hn::Gt(magnitude_of(bits), hn::Zero(d));
    if constexpr (!kWhole) counted = hn::And(counted, hn::FirstN(d, present));
    const auto listed = hn::And(counted, hn::Ne(bin, common));
#if HWY_TARGET == HWY_SSE2
    // It has neither a byte shuffle nor a bit count, and emulating them is slower than going lane by lane.
    HWY_ALIGN std::int32_t bins[kLanes];
    hn::Store(bin, d, bins);
    const std::uint64_t counted_bits = hn::BitsFromMask(d, counted), listed_bits = hn::BitsFromMask(d, listed);
    HWY_UNROLL(4)
    for (std::size_t lane = 0; lane < kLanes; ++lane) {
      *end = bins[lane];
      end += (listed_bits >> lane) & 1;
      non_zero += (counted_bits >> lane) & 1;
    }
#else
    non_zero += hn::CountTrue(d, counted);
    // Not CompressStore: AMD's Zen 4 runs the form that writes to memory from microcode.
    hn::StoreU(hn::Compress(bin, listed), d, end);
    end += hn::CountTrue(d, listed);
#endif
  }
};

/// The last chunk's list. Its scalar increments run in the shadow of the next chunk's vector work.
struct Backlog {
  const std::int32_t* next;
  const std::int32_t* end;
  std::uint32_t* counts;

  HWY_INLINE bool has_batch() const { return static_cast<std::size_t>(end - next) >= kLanes; }
  HWY_INLINE void count_batch() {
    HWY_UNROLL(16)
    for (std::size_t i = 0; i < kLanes; ++i) ++counts[next[i]];
    next += kLanes;
  }
  HWY_INLINE void finish() {
    while (has_batch()) count_batch();
    for (; next < end; ++next) ++counts[*next];
  }
};

HWY_INLINE Bits finite_or_zero(Bits bits) {
  return hn::IfThenElseZero(hn::Lt(magnitude_of(bits), hn::Set(Signed(), kInfinity)), bits);
}

HWY_INLINE BinLister start_list(BinLayout layout, std::int32_t common, std::int32_t* bins) {
  const Signed d;
  return {hn::Set(d, (BinLayout::kFine - 1) * layout.floor),
          hn::Set(d, static_cast<std::int32_t>(layout.side())),
          hn::Set(d, common),
          no_extremes(),
          bins,
          0};
}

HWY_INLINE void list_bins(const float* values, std::size_t count, BinLister& lister, Backlog& backlog) {
  constexpr std::size_t kAhead = 512;
  std::size_t i = 0;
  for (; i + kLanes <= count && backlog.has_batch(); i += kLanes) {
    hwy::Prefetch(values + i + kAhead);
    lister.add(load_bits(values + i));
    backlog.count_batch();
  }
  for (; i + kLanes <= count; i += kLanes) {
    hwy::Prefetch(values + i + kAhead);
    lister.add(load_bits(values + i));
  }
  if (i < count) lister.add<false>(load_last_bits(values + i, count - i), count - i);
  backlog.finish();
}

/// Lists every value of a whole chunk, which is quicker where none come in crowds. False if one of them is zero.
HWY_INLINE bool list_all_bins(const float* values, BinLister& lister, Backlog& backlog) {
  constexpr std::size_t kAhead = 512;
  const Signed d;
  Bits least = hn::Set(d, kMagnitude);
  for (std::size_t i = 0; i < kBinningChunk; i += kLanes) {
    hwy::Prefetch(values + i + kAhead);
    const Bits bits = load_bits(values + i);
    lister.extremes.add(bits);
    least = hn::Min(least, magnitude_of(bits));
    hn::StoreU(lister.bin_of(bits), d, lister.end + i);
    if (backlog.has_batch()) backlog.count_batch();
  }
  backlog.finish();
  if (hn::ReduceMin(d, least) == 0) return false;
  lister.end += kBinningChunk;
  lister.non_zero = kBinningChunk;
  return true;
}

HWY_INLINE void list_finite_bins(const float* values, std::size_t count, BinLister& lister) {
  for (std::size_t i = 0; i < count; i += kLanes) {
    lister.add(finite_or_zero(hn::BitCast(Signed(), hn::LoadN(Floats(), values + i, count - i))));
  }
}

/// The model has run since these counters were last used. Fetched in order, they arrive much sooner than one miss at a
/// time would bring them. It must be inline: GCC drops calls to a function that only prefetches.
HWY_INLINE void prefetch_counts(const std::uint32_t* side, BinLayout layout, float largest) {
  constexpr std::size_t kBusyBins = 12 * std::size_t{BinLayout::kFine}, kInLine = 16;
  const std::size_t last = largest > 0 ? layout.bin_of(largest) : 0;
  for (std::size_t bin = last - std::min(last, kBusyBins); bin < last; bin += kInLine) hwy::Prefetch(side + bin);
}

}  // namespace

Census take_census(std::span<const float> values) {
  constexpr std::size_t kChunk = 4096;
  Census census;
  for (std::size_t i = 0; i < values.size(); i += kChunk) {
    census.merge(chunk_census(values.data() + i, std::min(kChunk, values.size() - i)));
  }
  return census;
}

std::size_t count_into_bins(std::span<const float> values, BinLayout layout, std::span<std::uint32_t> counts,
                            Census& census) {
  const std::int32_t limit = layout.ceiling << 23;
  if (values.size() >= kBinningChunk) {
    prefetch_counts(counts.data(), layout, census.high);
    prefetch_counts(counts.data() + layout.side(), layout, -census.low);
  }
  std::int32_t lists[2][kBinningChunk + kLanes];
  Backlog backlog{nullptr, nullptr, counts.data()};
  std::int32_t common = 0;
  // After a chunk without crowds, this many are taken to have none either.
  constexpr int kTrustedChunks = 15;
  int spread_chunks = 0;
  for (std::size_t done = 0; done < values.size(); done += kBinningChunk) {
    const float* chunk = values.data() + done;
    const std::size_t count = std::min(kBinningChunk, values.size() - done);
    std::int32_t* bins = lists[done / kBinningChunk % 2];
    BinLister lister = start_list(layout, common, bins);
    const bool lists_all = spread_chunks > 0 && count == kBinningChunk && list_all_bins(chunk, lister, backlog);
    if (!lists_all) list_bins(chunk, count, lister, backlog);
    Census part{.zeros = count - lister.non_zero};
    if (HWY_UNLIKELY(!lister.extremes.report(limit, part))) {
      part = careful_census(chunk, count);
      if ((std::bit_cast<std::int32_t>(part.magnitude()) & kMagnitude) >= limit) return done;
      lister = start_list(layout, common, bins);
      list_finite_bins(chunk, count, lister);
    }
    census.merge(part);
    backlog = {bins, lister.end, counts.data()};
    const auto listed = static_cast<std::size_t>(lister.end - bins);
    const std::size_t in_common = lister.non_zero - listed;
    counts[static_cast<std::size_t>(common)] += static_cast<std::uint32_t>(in_common);
    if (in_common < listed / 4) common = bins[listed - 1];
    const bool is_spread = lister.non_zero == count && in_common < count / 16;
    spread_chunks = lists_all ? spread_chunks - 1 : is_spread ? kTrustedChunks : 0;
  }
  backlog.finish();
  return values.size();
}

}  // namespace octile::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace octile {

HWY_EXPORT(take_census);
HWY_EXPORT(count_into_bins);

Census take_census(std::span<const float> values) { return HWY_DYNAMIC_DISPATCH(take_census)(values); }

std::size_t count_into_bins(std::span<const float> values, BinLayout layout, std::span<std::uint32_t> counts,
                            Census& census) {
  return HWY_DYNAMIC_DISPATCH(count_into_bins)(values, layout, counts, census);
}

}  // namespace octile
#endif
