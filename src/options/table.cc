#include "octile/option_table.h"

#include <algorithm>

#include "base/fail.h"
#include "base/text.h"
#include "options/fields.h"
#include "options/values.h"

namespace octile {

std::span<const OptionInfo> option_table() {
  static const std::vector<OptionInfo> table = [] {
    std::vector<OptionInfo> all;
    for (const OptionField& field : option_fields()) all.push_back(field.info);
    return all;
  }();
  return table;
}

std::string likely_meant(std::string_view word, std::span<const std::string> candidates) {
  const std::vector<std::string> nearest = nearest_names(word, candidates, 1);
  if (nearest.empty()) return "";
  // The nearest of all can still be far: it must share half of the word's pairs of letters, or all of its letters.
  const std::string given = keyword_of(word);
  const std::string meant = keyword_of(nearest.front());
  std::size_t shared = 0;
  for (std::size_t i = 0; i + 1 < given.size(); ++i) shared += meant.find(given.substr(i, 2)) != std::string::npos;
  const bool alike = shared > 0 && 2 * shared + 2 >= given.size();
  return alike || std::ranges::is_permutation(given, meant) ? nearest.front() : "";
}

const OptionField& option_field(std::string_view name) {
  const std::string keyword = keyword_of(name);
  for (const OptionField& field : option_fields()) {
    if (field.info.name == keyword || keyword_of(field.info.flag) == keyword) return field;
  }
  std::vector<std::string> known;
  for (const OptionField& field : option_fields()) known.emplace_back(field.info.name);
  const std::string meant = likely_meant(keyword, known);
  if (meant.empty()) fail_input("there is no option '{}'; 'octile quantize --help' lists them", name);
  fail_input("there is no option '{}'; did you mean '{}'?", name, meant);
}

void set_option(Options& options, std::string_view name, const OptionValue& value,
                const std::filesystem::path& folder) {
  const OptionField& field = option_field(name);
  if (value.form == OptionValue::Form::none) return field.reset(options);
  try {
    field.set(options, value, folder);
  } catch (const Error& error) {
    fail_input("{}: {}", name, error.what());
  }
}

}  // namespace octile
