#pragma once

#include <filesystem>

namespace octile {

/// The path with a leading "~" replaced by the user's home folder, as a shell would do it.
std::filesystem::path expand_home(const std::filesystem::path& path);

}  // namespace octile
