#pragma once

#include <filesystem>
#include <string_view>

#include "octile/option_table.h"

namespace octile {

/// A config file's content, with relative paths taken from `folder`. Throws an input error.
Config parse_config(std::string_view content, const std::filesystem::path& folder);

}  // namespace octile
