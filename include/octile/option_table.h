#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "octile/export.h"
#include "octile/options.h"

namespace octile {

/// The jobs that take `Options`.
enum class Command { quantize, calibrate, table, compare, inspect, evaluate, kv_scales };

OCTILE_API std::string_view name_of(Command command);

enum class OptionKind {
  flag,      ///< on or off
  value,     ///< given once
  list,      ///< its flag may be repeated
  function,  ///< only in Python and C++
};

/// One field of `Options`.
struct OptionInfo {
  std::string_view name;  ///< of the field, the Python keyword and the config file's key
  std::string flag;       ///< such as "--max-memory"; the bare name for a function
  std::string_view group;
  OptionKind kind = OptionKind::value;
  std::string_view syntax;                ///< such as "SIZE"; empty for a flag
  std::vector<std::string_view> choices;  ///< empty unless the value is one of a few words
  std::string_view default_value;         ///< in words; empty where leaving it out just turns it off
  std::string_view help;
  unsigned commands = 0;  ///< one bit for each Command

  bool applies_to(Command command) const { return (commands >> static_cast<unsigned>(command) & 1U) != 0; }
};

/// Every option, in the order of the help.
OCTILE_API std::span<const OptionInfo> option_table();

/// What a user gave for an option: a word of the command line, or a JSON or Python value. Numbers and truth values
/// are words too, so all three fronts read them alike.
struct OptionValue {
  enum class Form { none, word, list, object };

  static OptionValue of(std::string word) { return {.form = Form::word, .word = std::move(word)}; }

  Form form = Form::none;
  std::string word;                ///< UTF-8
  std::vector<OptionValue> items;  ///< of a list or an object
  std::vector<std::string> keys;   ///< of an object, one for each item
};

/// Replaces one option, named by its keyword or its flag. Form::none restores the default. Relative paths are taken
/// from `folder`, if one is given. Throws an input error for an unknown name or a malformed value.
OCTILE_API void set_option(Options& options, std::string_view name, const OptionValue& value,
                           const std::filesystem::path& folder = {});

/// The candidate that `word` is likely a misspelling of, or nothing.
OCTILE_API std::string likely_meant(std::string_view word, std::span<const std::string> candidates);

/// What a config file holds.
struct Config {
  Options options;
  std::filesystem::path data;
  std::filesystem::path output;
};

/// Reads a JSON object of options, in which comments are allowed and paths are relative to the file.
OCTILE_API Config read_config(const std::filesystem::path& file);

}  // namespace octile
