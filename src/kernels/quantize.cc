#include "kernels/quantize.h"

#include <algorithm>

#include "kernels/census.h"
#include "kernels/random.h"
#include "kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/quantize.cc"
#include <hwy/foreach_target.h>
// foreach_target.h comes first.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace octile::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using Floats = hn::ScalableTag<float>;
using Words = hn::ScalableTag<std::uint32_t>;
using Bytes = hn::Rebind<std::uint8_t, Floats>;
using Vector = hn::Vec<Floats>;
constexpr std::size_t kLanes = hn::MaxLanes(Floats());

/// Codes less the zero point.
HWY_INLINE Vector steps_of(Vector values, float scale, int least, int most) {
  const Floats d;
  const Vector ratio = hn::Div(values, hn::Set(d, scale));
  return hn::Round(hn::Clamp(hn::IfThenZeroElse(hn::IsNaN(ratio), ratio), hn::Set(d, static_cast<float>(least)),
                             hn::Set(d, static_cast<float>(most))));
}

HWY_INLINE hn::Vec<Bytes> codes_of(Vector steps, int zero_point) {
  const hn::RebindToSigned<Floats> d;
  return hn::TruncateTo(Bytes(), hn::BitCast(Words(), hn::Add(hn::ConvertTo(d, steps), hn::Set(d, zero_point))));
}

/// A hash of each index, spread evenly with variance 1.
HWY_INLINE Vector noise_at(std::size_t index, std::uint64_t key) {
  const Words d;
  auto bits = hn::Add(hn::Iota(d, 0), hn::Set(d, static_cast<std::uint32_t>(index + key)));
  bits = hn::Mul(hn::Xor(bits, hn::ShiftRight<16>(bits)), hn::Set(d, 0x7feb352dU));
  bits = hn::Xor(bits, hn::Set(d, static_cast<std::uint32_t>(key >> 32)));
  bits = hn::Mul(hn::Xor(bits, hn::ShiftRight<15>(bits)), hn::Set(d, 0x846ca68bU));
  const Vector centred = hn::ConvertTo(Floats(), hn::BitCast(hn::RebindToSigned<Words>(), bits));
  return hn::Mul(centred, hn::Set(Floats(), 1.7320508F * 0x1p-31F));
}

template <bool kSigmaPerValue>
HWY_INLINE void add_noise_to_run(const float* in, float* out, std::size_t first, std::size_t count, const float* sigma,
                                 std::uint64_t key) {
  const Floats d;
  std::size_t i = 0;
  for (; i + kLanes <= count; i += kLanes) {
    const Vector size = kSigmaPerValue ? hn::LoadU(d, sigma + i) : hn::Set(d, *sigma);
    hn::StoreU(hn::MulAdd(noise_at(first + i, key), size, hn::LoadU(d, in + first + i)), d, out + first + i);
  }
  if (i == count) return;
  const Vector size = kSigmaPerValue ? hn::LoadN(d, sigma + i, count - i) : hn::Set(d, *sigma);
  const Vector noisy = hn::MulAdd(noise_at(first + i, key), size, hn::LoadN(d, in + first + i, count - i));
  hn::StoreN(noisy, d, out + first + i, count - i);
}

}  // namespace

void round_to_codes(std::span<const float> in, std::span<std::int8_t> out, float scale, int zero_point, int lowest,
                    int highest) {
  const Floats d;
  const int least = lowest - zero_point, most = highest - zero_point;
  auto* bytes = reinterpret_cast<std::uint8_t*>(out.data());
  std::size_t i = 0;
  for (; i + kLanes <= in.size(); i += kLanes) {
    hn::StoreU(codes_of(steps_of(hn::LoadU(d, &in[i]), scale, least, most), zero_point), Bytes(), bytes + i);
  }
  if (const std::size_t rest = in.size() - i; rest > 0) {
    hn::StoreN(codes_of(steps_of(hn::LoadN(d, &in[i], rest), scale, least, most), zero_point), Bytes(), bytes + i,
               rest);
  }
}

void fake_quantize(std::span<const float> in, std::span<float> out, float scale, int zero_point, int lowest,
                   int highest) {
  const Floats d;
  const int least = lowest - zero_point, most = highest - zero_point;
  const Vector step = hn::Set(d, scale);
  std::size_t i = 0;
  for (; i + kLanes <= in.size(); i += kLanes) {
    hn::StoreU(hn::Mul(steps_of(hn::LoadU(d, &in[i]), scale, least, most), step), d, &out[i]);
  }
  if (const std::size_t rest = in.size() - i; rest > 0) {
    hn::StoreN(hn::Mul(steps_of(hn::LoadN(d, &in[i], rest), scale, least, most), step), d, &out[i], rest);
  }
}

void add_noise(std::span<const float> in, std::span<float> out, std::span<const float> sigmas, std::size_t inner_size,
               std::uint64_t seed) {
  const std::uint64_t key = scramble(seed);
  const std::size_t count = in.size(), channels = sigmas.size();
  if (channels == 1) {
    add_noise_to_run<false>(in.data(), out.data(), 0, count, sigmas.data(), key);
  } else if (inner_size == 1) {
    for (std::size_t i = 0; i < count; i += channels) {
      add_noise_to_run<true>(in.data(), out.data(), i, std::min(channels, count - i), sigmas.data(), key);
    }
  } else {
    for (std::size_t i = 0, c = 0; i < count; i += inner_size, c = c + 1 == channels ? 0 : c + 1) {
      add_noise_to_run<false>(in.data(), out.data(), i, std::min(inner_size, count - i), &sigmas[c], key);
    }
  }
}

}  // namespace octile::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace octile {

HWY_EXPORT(round_to_codes);
HWY_EXPORT(fake_quantize);
HWY_EXPORT(add_noise);

Extremes extremes_of(std::span<const float> values) {
  const Census census = take_census(values);
  return census.any_finite() ? Extremes{census.low, census.high} : Extremes{};
}

void round_to_codes(std::span<const float> in, std::span<std::int8_t> out, float scale, int zero_point, int lowest,
                    int highest) {
  HWY_DYNAMIC_DISPATCH(round_to_codes)(in, out, scale, zero_point, lowest, highest);
}

void fake_quantize(std::span<const float> in, std::span<float> out, float scale, int zero_point, int lowest,
                   int highest) {
  HWY_DYNAMIC_DISPATCH(fake_quantize)(in, out, scale, zero_point, lowest, highest);
}

void add_noise(std::span<const float> in, std::span<float> out, std::span<const float> sigma_per_channel,
               std::size_t inner_size, std::uint64_t seed) {
  if (sigma_per_channel.empty() || inner_size == 0) {
    if (in.data() != out.data()) std::ranges::copy(in, out.begin());
    return;
  }
  HWY_DYNAMIC_DISPATCH(add_noise)(in, out, sigma_per_channel, inner_size, seed);
}

}  // namespace octile
#endif
