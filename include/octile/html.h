#pragma once

// The report: one page that works offline.

#include <cstddef>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>

#include "octile/compare.h"
#include "octile/quantize.h"

namespace octile {

inline constexpr std::size_t kMostHtmlSamples = 16;

/// Measures each layer as `compare` does, on the samples that the result was checked on, which takes some seconds.
/// The page shows the `samples` that changed most, with both models' answers. By default it holds none of the data.
OCTILE_API std::string to_html(const Result& result, const Control& control = {}, std::size_t samples = 0);
OCTILE_API std::string to_html(const Comparison& comparison, std::size_t samples = 0);

/// Atomic. It cannot know what the run read: check `path` against `Result::files` first.
OCTILE_API void save_html(std::string_view page, const std::filesystem::path& path);

/// Throws if the file that `option` names could not be written, or is one of the run's `other` files.
OCTILE_API void check_side_output(std::string_view option, const std::filesystem::path& path,
                                  std::span<const std::filesystem::path> others = {});

}  // namespace octile
