#include "parse.h"

#include <algorithm>
#include <optional>

#include "octile/error.h"

namespace octile::cli {
namespace {

class Parser {
 public:
  explicit Parser(const Subcommand& subcommand) : subcommand_(subcommand), parameters_(all_parameters(subcommand)) {}

  Arguments parse(std::span<const std::string> words) {
    rest_ = words;
    while (!rest_.empty()) read_word(take());
    if (arguments_.contains("--help")) return {{"--help", {"true"}}};
    for (const Parameter& parameter : parameters_) check_values(parameter);
    if (!unknown_.empty()) fail_unknown(unknown_.front());
    deal_positionals();
    for (const Parameter& parameter : parameters_) {
      if (parameter.required && !arguments_.contains(parameter.name)) fail_usage(parameter.name + " is missing");
    }
    return std::move(arguments_);
  }

 private:
  std::string take() {
    std::string word = rest_.front();
    rest_ = rest_.subspan(1);
    return word;
  }

  const Parameter* find_flag(const std::string& flag) const {
    const auto found =
        std::ranges::find(parameters_, flag, flag.starts_with("--") ? &Parameter::name : &Parameter::letter);
    return found == parameters_.end() ? nullptr : &*found;
  }

  void read_word(const std::string& word) {
    if (word == "--") {
      while (!rest_.empty()) positionals_.push_back(take());
    } else if (word.starts_with("--")) {
      const std::size_t equals = word.find('=');
      read_flag(word.substr(0, equals),
                equals == std::string::npos ? std::nullopt : std::optional(word.substr(equals + 1)));
    } else if (word.size() > 1 && word.front() == '-') {
      read_letters(word);
    } else {
      positionals_.push_back(word);
    }
  }

  /// As in "-qo out.onnx" and "-oout.onnx": the first letter that takes a value takes the rest of the word.
  void read_letters(const std::string& word) {
    for (std::size_t at = 1; at < word.size(); ++at) {
      const std::string flag = {'-', word[at]};
      const Parameter* parameter = find_flag(flag);
      if (parameter == nullptr) return unknown_.push_back(word.substr(0, word.find('=')));
      if (!parameter->syntax.empty() && at + 1 < word.size()) return read_flag(flag, word.substr(at + 1));
      read_flag(flag, std::nullopt);
    }
  }

  /// The next word is a flag's value even if it starts with a dash, as names and numbers may.
  void read_flag(const std::string& flag, std::optional<std::string> value) {
    const Parameter* parameter = find_flag(flag);
    if (parameter == nullptr) return unknown_.push_back(flag);
    if (!value) value = parameter->syntax.empty() ? "true" : rest_.empty() ? "" : take();
    arguments_[parameter->name].push_back(*value);
  }

  void check_values(const Parameter& parameter) const {
    const auto given = arguments_.find(parameter.name);
    if (given == arguments_.end()) return;
    const std::vector<std::string>& values = given->second;
    for (const std::string& value : values) {
      if (value.empty() || (value.starts_with("--") && find_flag(value) != nullptr)) {
        fail_usage(parameter.name + " needs a value");
      }
    }
    if (!parameter.repeats && std::ranges::adjacent_find(values, std::not_equal_to()) != values.end()) {
      fail_usage(parameter.name + " is given twice, with different values");
    }
  }

  void deal_positionals() {
    auto next = positionals_.begin();
    for (const Parameter& parameter : parameters_) {
      if (!parameter.is_positional()) continue;
      if (next == positionals_.end()) fail_usage(parameter.name + " is missing");
      const auto end = parameter.repeats ? positionals_.end() : next + 1;
      arguments_[parameter.name].assign(next, end);
      next = end;
    }
    if (next != positionals_.end()) {
      fail_usage("did not expect '" + *next + "': each flag takes one value, and a pattern needs quotes");
    }
  }

  [[noreturn]] void fail_usage(const std::string& message) const {
    throw Error(ErrorKind::input, message + "; see 'octile " + std::string(subcommand_.name) + " --help'");
  }

  [[noreturn]] void fail_unknown(const std::string& flag) const {
    if (std::ranges::count(option_table(), flag, &OptionInfo::flag) > 0) {
      fail_usage(flag + " has no effect on '" + std::string(subcommand_.name) + "'");
    }
    std::vector<std::string> known;
    for (const Parameter& parameter : parameters_) {
      if (!parameter.is_positional()) known.push_back(parameter.name);
    }
    const std::string meant = likely_meant(flag, known);
    if (meant.empty()) fail_usage("there is no option " + flag);
    throw Error(ErrorKind::input, "there is no option " + flag + "; did you mean " + meant + "?");
  }

  const Subcommand& subcommand_;
  std::vector<Parameter> parameters_;
  std::span<const std::string> rest_;
  Arguments arguments_;
  std::vector<std::string> positionals_, unknown_;
};

}  // namespace

Arguments parse(const Subcommand& subcommand, std::span<const std::string> words) {
  return Parser(subcommand).parse(words);
}

}  // namespace octile::cli
