#include "options/values.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "base/fail.h"
#include "base/home.h"
#include "base/number.h"
#include "base/text.h"
#include "base/words.h"

namespace octile {
namespace {

using Form = OptionValue::Form;

[[noreturn]] void fail_expecting(std::string_view expected, const OptionValue& value) {
  if (value.form == Form::word) fail_input("expected {}, not '{}'", expected, value.word);
  if (value.form == Form::list) fail_input("expected {}, not a list of {}", expected, value.items.size());
  fail_input("expected {}, not {}", expected, value.form == Form::object ? "an object" : "an empty value");
}

std::optional<double> plain_number(std::string_view word) { return finite_number(without_blanks(word)); }

std::optional<int> whole_number(std::string_view word) {
  const std::optional<double> number = plain_number(word);
  if (!number || *number != std::floor(*number) || std::abs(*number) > std::numeric_limits<int>::max()) {
    return std::nullopt;
  }
  return static_cast<int>(*number);
}

/// Both sides of "A<separator>B", or both items of a list of two words.
std::optional<std::array<std::string, 2>> pair_of(const OptionValue& value, std::string_view separators) {
  if (value.form == Form::list && value.items.size() == 2) return std::array{value.items[0].word, value.items[1].word};
  const std::string word(unbracketed(value.word));
  const std::size_t at = word.find_first_of(separators);
  if (at == std::string::npos) return std::nullopt;
  return std::array{word.substr(0, at), word.substr(at + 1)};
}

constexpr auto kOverrideKeys = names("precision", "granularity", "method", "range");

void set_override_key(Override& rule, const std::string& key, const OptionValue& value) {
  const auto set_once = [&](auto& field) {
    if (field) fail_input("'{}' is given twice", key);
    if (value.form != Form::none) read_value(value, field);
  };
  const std::string_view known = kOverrideKeys.at(choice_of(OptionValue::of(key), kOverrideKeys));
  if (known == "precision") set_once(rule.precision);
  if (known == "granularity") set_once(rule.granularity);
  if (known == "method") set_once(rule.method);
  if (known == "range") set_once(rule.range);
}

/// Settings are taken from the right, so that the nodes' name may hold commas and equals signs.
Override override_from_word(const OptionValue& value) {
  Override rule;
  std::string_view rest = value.word;
  for (std::size_t comma = rest.rfind(','); comma != std::string_view::npos; comma = rest.rfind(',')) {
    const std::size_t equals = rest.find('=', comma);
    if (equals == std::string_view::npos) break;
    const std::string key = keyword_of(rest.substr(comma + 1, equals - comma - 1));
    const bool is_last = rest.size() == value.word.size();
    if (!is_last && std::ranges::find(kOverrideKeys, key) == kOverrideKeys.end()) break;
    set_override_key(rule, key, OptionValue::of(std::string(rest.substr(equals + 1))));
    rest = rest.substr(0, comma);
  }
  if (rest.size() == value.word.size()) fail_expecting("NODES,KEY=VALUE, such as type:Conv,precision=int16", value);
  rule.nodes = rest;
  return rule;
}

}  // namespace

std::string keyword_of(std::string_view spelling) {
  spelling = without_blanks(spelling);
  if (spelling.starts_with("--")) spelling.remove_prefix(2);
  std::string keyword = lower_case(spelling);
  std::ranges::replace(keyword, '-', '_');
  return keyword;
}

std::span<const OptionValue> items_of(const OptionValue& value) {
  return value.form == Form::list ? std::span(value.items) : std::span(&value, 1);
}

std::vector<OptionValue> comma_items_of(const OptionValue& value) {
  std::vector<OptionValue> result;
  for (const OptionValue& item : items_of(value)) {
    if (item.form != Form::word) fail_expecting("a word or a number", item);
    const std::string_view words = without_blanks(unbracketed(item.word));
    // NumPy prints an array with spaces and no commas. A fraction may have spaces around its stroke.
    const bool spaced = words.find_first_of(",/") == std::string_view::npos;
    for (std::size_t start = 0; start <= words.size();) {
      const std::size_t end = std::min(words.find_first_of(spaced ? " \t" : ",", start), words.size());
      std::string_view word = without_blanks(words.substr(start, end - start));
      if (word.size() > 1 && word.front() == word.back() && (word.front() == '\'' || word.front() == '"')) {
        word = word.substr(1, word.size() - 2);
      }
      if (!word.empty() || !spaced || words.empty()) result.push_back(OptionValue::of(std::string(word)));
      start = end + 1;
    }
  }
  return result;
}

std::size_t choice_of(const OptionValue& value, std::span<const std::string_view> choices) {
  const auto found = std::ranges::find(choices, keyword_of(value.word));
  if (found != choices.end()) return static_cast<std::size_t>(found - choices.begin());
  fail_expecting("one of " + joined(std::vector<std::string>(choices.begin(), choices.end())), value);
}

void read_value(const OptionValue& value, bool& field) {
  const std::string word = keyword_of(value.word);
  field = word == "true" || word == "yes" || word == "on" || word == "1";
  if (!field && word != "false" && word != "no" && word != "off" && word != "0") fail_expecting("true or false", value);
}

void read_value(const OptionValue& value, int& field) {
  const std::optional<int> number = whole_number(value.word);
  if (!number) fail_expecting("a whole number", value);
  field = *number;
}

void read_value(const OptionValue& value, double& field) {
  const std::size_t slash = value.word.find('/');
  const std::optional<double> above = plain_number(value.word.substr(0, slash));
  const std::optional<double> below = slash == std::string::npos ? 1 : plain_number(value.word.substr(slash + 1));
  if (!above || !below || *below == 0 || !std::isfinite(*above / *below)) fail_expecting("a number", value);
  field = *above / *below;
}

void read_value(const OptionValue& value, float& field) {
  double number = 0;
  read_value(value, number);
  if (std::abs(number) > std::numeric_limits<float>::max()) fail_expecting("a number that fits 32 bits", value);
  field = static_cast<float>(number);
}

void read_value(const OptionValue& value, std::string& field) {
  if (value.word.empty()) fail_expecting("a name", value);
  field = value.word;
}

void read_value(const OptionValue& value, std::filesystem::path& field) {
  if (value.word.empty()) fail_expecting("a path", value);
  if (value.word.find('\0') != std::string::npos) fail_input("a path cannot hold a zero byte");
  field = expand_home(path_from_utf8(value.word));
}

void read_value(const OptionValue& value, ImageSize& field) {
  const auto sides = pair_of(value, "xX,").value_or(std::array{value.word, value.word});
  const std::optional<int> height = whole_number(sides[0]);
  const std::optional<int> width = whole_number(sides[1]);
  if (!height || !width) fail_expecting("a side or HEIGHTxWIDTH, such as 224 or 240x320", value);
  field = {.height = *height, .width = *width};
}

void read_value(const OptionValue& value, Shard& field) {
  const auto parts = pair_of(value, "/");
  const int index = parts ? whole_number((*parts)[0]).value_or(-1) : -1;
  const int count = parts ? whole_number((*parts)[1]).value_or(-1) : -1;
  if (index < 0 || count < 0) fail_expecting("I/N, such as 0/8 for the first of eight", value);
  field = {.index = static_cast<std::size_t>(index), .count = static_cast<std::size_t>(count)};
}

void read_value(const OptionValue& value, Range& field) {
  const auto ends = pair_of(value, ":");
  if (!ends) fail_expecting("a range LOW:HIGH, such as 0:6", value);
  read_value(OptionValue::of((*ends)[0]), field.low);
  read_value(OptionValue::of((*ends)[1]), field.high);
}

void read_value(const OptionValue& value, Between& field) {
  constexpr auto kEnds = names("firsts", "lasts");
  if (value.form == Form::object) {
    for (std::size_t i = 0; i < value.items.size(); ++i) {
      const bool is_first = choice_of(OptionValue::of(value.keys.at(i)), kEnds) == 0;
      read_value(value.items[i], is_first ? field.firsts : field.lasts);
    }
  } else if (value.form == Form::list && value.items.size() == 2) {
    read_value(value.items[0], field.firsts);
    read_value(value.items[1], field.lasts);
  } else if (value.word.find(':') != std::string::npos) {
    field.joined = value.word;
  } else {
    fail_expecting("FIRST:LAST", value);
  }
}

void read_value(const OptionValue& value, Override& field) {
  if (value.form != Form::object) {
    field = override_from_word(value);
    return;
  }
  for (std::size_t i = 0; i < value.items.size(); ++i) {
    if (keyword_of(value.keys.at(i)) == "nodes") {
      read_value(value.items[i], field.nodes);
    } else {
      set_override_key(field, value.keys[i], value.items[i]);
    }
  }
}

std::size_t sample_count(const OptionValue& value) {
  if (keyword_of(value.word) == "all") return kAllSamples;
  const int count = whole_number(value.word).value_or(-1);
  if (count < 0) fail_expecting("a number of samples or 'all'", value);
  return static_cast<std::size_t>(count);
}

double share(const OptionValue& value) {
  std::string word(without_blanks(value.word));
  const bool percent = word.ends_with('%');
  if (percent) word.pop_back();
  const std::optional<double> number = plain_number(word);
  if (!number) fail_expecting("a share such as 20% or 0.2", value);
  return percent ? *number / 100 : *number;
}

std::uint64_t byte_count(const OptionValue& value) {
  constexpr std::string_view kPrefixes = "kmgt";
  const std::string word = lower_case(without_blanks(value.word));
  std::string_view amount = word;
  if (amount.ends_with('b')) amount.remove_suffix(1);
  const bool binary = amount.ends_with('i');
  if (binary) amount.remove_suffix(1);
  const std::size_t prefix = amount.empty() ? std::string_view::npos : kPrefixes.find(amount.back());
  const int power = prefix == std::string_view::npos ? 0 : static_cast<int>(prefix) + 1;
  if (power > 0) amount.remove_suffix(1);
  const double bytes = plain_number(amount).value_or(-1) * std::pow(binary ? 1024.0 : 1000.0, power);
  if (bytes < 0 || bytes > 1e18 || (binary && power == 0))
    fail_expecting("a size such as 2GB, 1500MB or 1.5GiB", value);
  return static_cast<std::uint64_t>(std::llround(bytes));
}

std::vector<std::string> constant_inputs(const OptionValue& value) {
  std::vector<std::string> result;
  if (value.form != Form::object) {
    read_value(value, result);
    return result;
  }
  for (std::size_t i = 0; i < value.items.size(); ++i) {
    result.push_back(value.keys.at(i) + "=" + joined(comma_list<std::string>(value.items[i]), ","));
  }
  return result;
}

}  // namespace octile
