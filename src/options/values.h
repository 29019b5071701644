#pragma once

// Readers for each type of option. They throw input errors, which the caller prefixes with the option's name.

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "octile/option_table.h"
#include "options/names.h"

namespace octile {

/// Lower case with underscores, so that "--Max-Memory" is "max_memory".
std::string keyword_of(std::string_view spelling);
/// A list's items, or the value alone.
std::span<const OptionValue> items_of(const OptionValue& value);
/// The same, with each word split at its commas or spaces, and out of any brackets: only for what cannot hold those.
std::vector<OptionValue> comma_items_of(const OptionValue& value);
std::size_t choice_of(const OptionValue& value, std::span<const std::string_view> choices);

void read_value(const OptionValue& value, bool& field);
void read_value(const OptionValue& value, int& field);
void read_value(const OptionValue& value, float& field);
void read_value(const OptionValue& value, double& field);
void read_value(const OptionValue& value, std::string& field);
void read_value(const OptionValue& value, std::filesystem::path& field);
void read_value(const OptionValue& value, ImageSize& field);
void read_value(const OptionValue& value, Shard& field);
void read_value(const OptionValue& value, Range& field);
void read_value(const OptionValue& value, Between& field);
void read_value(const OptionValue& value, Override& field);

template <typename Enum>
requires std::is_enum_v<Enum>
void read_value(const OptionValue& value, Enum& field) { field = static_cast<Enum>(choice_of(value, kNamesOf<Enum>)); }

template <typename T>
void read_value(const OptionValue& value, std::optional<T>& field) {
  T given{};
  read_value(value, given);
  field = std::move(given);
}

template <typename T>
void read_value(const OptionValue& value, std::vector<T>& field) {
  field.clear();
  for (const OptionValue& item : items_of(value)) read_value(item, field.emplace_back());
}

template <typename T>
std::vector<T> comma_list(const OptionValue& value) {
  std::vector<T> result;
  read_value({.form = OptionValue::Form::list, .items = comma_items_of(value)}, result);
  return result;
}

/// A number, or "all".
std::size_t sample_count(const OptionValue& value);
/// A percentage such as "20%", or a plain number, as a share of 1.
double share(const OptionValue& value);
/// Bytes, or a number with a unit such as MB or GiB.
std::uint64_t byte_count(const OptionValue& value);
/// "NAME=VALUE,..." words, from those or from an object of numbers and lists.
std::vector<std::string> constant_inputs(const OptionValue& value);

}  // namespace octile
