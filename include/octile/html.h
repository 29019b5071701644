#pragma once

// The report: one page that works offline.

#include <filesystem>
#include <span>
#include <string>
#include <string_view>

#include "octile/compare.h"
#include "octile/quantize.h"

namespace octile {

/// Measures each layer as `compare` does, on the samples that the result was checked on, which takes some seconds.
OCTILE_API std::string to_html(const Result& result, const Control& control = {});
OCTILE_API std::string to_html(const Comparison& comparison);

/// Atomic. It cannot know what the run read: check `path` against `Result::files` first.
OCTILE_API void save_html(std::string_view page, const std::filesystem::path& path);

/// Throws if the file that `option` names could not be written, or is one of the run's `other` files.
OCTILE_API void check_side_output(std::string_view option, const std::filesystem::path& path,
                                  std::span<const std::filesystem::path> others = {});

}  // namespace octile
