#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string_view>

#include "base/files.h"
#include "octile/plan_file.h"

namespace octile {

/// The JSON and its data file. The changes are not written.
void write_plan_files(const SavedPlan& saved, const std::filesystem::path& path);

/// The data file holds the whole plan as it was made. Both return the hash of its contents.
std::uint64_t write_plan_data(const SavedPlan& saved, AtomicFile& file);
std::uint64_t read_plan_data(const std::filesystem::path& path, SavedPlan& saved);

/// The value of that name, among those up to `last`.
template <typename Enum>
std::optional<Enum> enum_named(std::string_view name, Enum last) {
  for (int i = 0; i <= static_cast<int>(last); ++i) {
    if (name_of(static_cast<Enum>(i)) == name) return static_cast<Enum>(i);
  }
  return std::nullopt;
}

}  // namespace octile
