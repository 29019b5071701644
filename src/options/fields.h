#pragma once

#include <filesystem>
#include <span>
#include <string_view>

#include "octile/option_table.h"

namespace octile {

/// An option, with the ways into its field.
struct OptionField {
  OptionInfo info;
  void (*set)(Options& options, const OptionValue& value, const std::filesystem::path& folder);
  void (*reset)(Options& options);
  /// Whether it differs from its default.
  bool (*is_set)(const Options& options);
};

std::span<const OptionField> option_fields();

/// By keyword or flag. Throws an input error that suggests the nearest.
const OptionField& option_field(std::string_view name);

}  // namespace octile
