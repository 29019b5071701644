#pragma once

// The limits that Linux control groups, versions 1 and 2, put on this process. Only files are read, so tests can lay
// out any system under a folder of their own.

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string_view>
#include <vector>

namespace octile::platform {

/// The folders of this process's group for `controller` and of all its visible ancestors. `root` stands for "/".
std::vector<std::filesystem::path> cgroup_folders(const std::filesystem::path& root, std::string_view controller);

/// The least room under any group's memory limit. File cache counts as free, since the kernel drops it first.
std::optional<std::uint64_t> cgroup_free_memory(const std::vector<std::filesystem::path>& folders);

/// The tightest CPU quota, rounded up to whole cores.
std::optional<int> cgroup_cores(const std::vector<std::filesystem::path>& folders);

/// The number after the word `name` at the start of a line, as in /proc/meminfo and memory.stat.
std::optional<std::uint64_t> named_number(const std::filesystem::path& file, std::string_view name);

}  // namespace octile::platform
