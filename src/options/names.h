#pragma once

#include <array>
#include <string_view>

#include "octile/options.h"

namespace octile {

/// How users spell an enumeration's values, in the order of their declaration.
template <typename Enum>
inline constexpr auto kNamesOf = nullptr;

template <typename... Names>
constexpr auto names(Names... each) {
  return std::array{std::string_view(each)...};
}

template <>
inline constexpr auto kNamesOf<Mode> = names("auto", "static", "dynamic", "weights8", "weights4");
template <>
inline constexpr auto kNamesOf<Effort> = names("quick", "standard", "thorough");
template <>
inline constexpr auto kNamesOf<Method> = names("auto", "minmax", "percentile", "mse", "entropy", "no_clip", "l2",
                                               "kld_m0", "kld_m1", "kld_m2", "cdf");
template <>
inline constexpr auto kNamesOf<Activations> = names("int8", "int16", "fp8");
template <>
inline constexpr auto kNamesOf<Weights> = names("auto", "int4", "nvfp4", "mxfp4");
template <>
inline constexpr auto kNamesOf<Format> = names("qdq", "qoperator");
template <>
inline constexpr auto kNamesOf<Layout> = names("nchw", "nhwc");
template <>
inline constexpr auto kNamesOf<FloatType> = names("auto", "float32", "float16");
template <>
inline constexpr auto kNamesOf<Refinement> = names("bias_correction", "rounding", "ranges", "equalisation", "repair");
template <>
inline constexpr auto kNamesOf<ResizeFilter> = names("bilinear", "bicubic", "linear", "nearest");
template <>
inline constexpr auto kNamesOf<Task> = names("auto", "classify", "detect", "segment", "image", "embed", "ctc",
                                             "language", "signal");
template <>
inline constexpr auto kNamesOf<Precision> = names("float", "weights4", "weights8", "dynamic", "int8", "int16");
template <>
inline constexpr auto kNamesOf<Granularity> = names("tensor", "channel", "block");

}  // namespace octile
