#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace octile {

/// Paths are UTF-8 in messages and files, whatever the system's code page.
std::string utf8(const std::filesystem::path& path);
std::filesystem::path path_from_utf8(std::string_view name);

std::string lower_case(std::string_view word);
std::string joined(std::span<const std::string> words, std::string_view separator = ", ");
/// "'a', 'b', 'c' and 4 more"
std::string listed(std::span<const std::string> names, std::size_t most = 3);
/// "1 layer", "2 layers"
std::string counted(std::size_t count, std::string_view noun);
/// "11.7 MB", in powers of 1000.
std::string size_text(std::uint64_t bytes);
/// "[1, 3, 224, 224]"
std::string shape_text(std::span<const std::int64_t> shape);

/// The candidates that look most like `name`, best first.
std::vector<std::string> nearest_names(std::string_view name, std::span<const std::string> candidates,
                                       std::size_t most = 3);

}  // namespace octile
