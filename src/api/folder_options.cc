#include "api/folder_options.h"

#include <algorithm>

#include "base/fail.h"
#include "base/text.h"
#include "format/weight_matrix.h"
#include "options/check.h"
#include "options/fields.h"
#include "options/recipe.h"
#include "plan/scopes/scopes.h"

namespace octile {
namespace {

using O = Options;

void each_inclusion(auto visit) {
  for (const auto rules : {&O::include, &O::include_glob, &O::include_regex, &O::include_type}) visit(rules);
  visit(&O::include_between);
}

void each_rule_list(auto visit) {
  for (const auto rules : {&O::exclude, &O::exclude_glob, &O::exclude_regex, &O::exclude_type}) visit(rules);
  visit(&O::exclude_between);
  visit(&O::overrides);
  each_inclusion(visit);
}

/// The error that the one rule gives on the file, if any.
std::optional<Error> fault_of(const ModelFile& file, auto rules, const auto& rule) {
  Options alone;
  alone.*rules = {rule};
  try {
    resolve_scopes(file.graph, alone);
    return std::nullopt;
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::input) throw;
    return error;
  }
}

bool includes_only_some(const Options& options) {
  bool found = false;
  each_inclusion([&](auto rules) { found |= !(options.*rules).empty(); });
  return found;
}

bool allows_mode(Options options, Mode mode, bool has_data) {
  options.mode = mode;
  try {
    check_options(options, Command::quantize);
    recipe_for(options, target_for(options), has_data);
    return true;
  } catch (const Error&) {
    return false;
  }
}

/// The products that make keys and values of an encoder's whole output. They run once, on many rows, where an integer
/// kernel is several times quicker than one for stored weights.
std::vector<Override> overrides_for_encoded(const Graph& decoder, const Options& options) {
  std::vector<Override> overrides;
  if (!takes_input(decoder, kEncodedInput) || !options.overrides.empty()) return overrides;
  const Target target = target_for(options);
  const Scopes scopes = resolve_scopes(decoder, options);
  for (const Use use : decoder.value(decoder.find_value(kEncodedInput)).uses()) {
    const Node& node = decoder.node(use.node);
    const OperatorRule* rule = target.rule_for(node);
    if (weight_matrix(decoder, {use.node, 1}) && rule != nullptr && rule->dynamic && scopes.exclusion_of(node).empty())
      overrides.push_back({node.name(), Precision::dynamic});
  }
  return overrides;
}

}  // namespace

void check_folder_options(const FolderLayout& layout, const Options& options) {
  if (const Target target = target_for(options); target.runtime.compiles)
    fail_input("the target '{}' makes {}, which no folder's loader opens. Name one model's file", target.name,
               target.runtime.file_kind);
  if (layout.models.size() == 1) return;
  for (const char* name : {"stats", "ranges", "input_shape", "bake_preprocessing", "integer_io", "labels", "metric"}) {
    if (const OptionField& field = option_field(name); field.is_set(options))
      fail_input("{} is for one model, and '{}' holds {}. Name one of their files", field.info.flag, utf8(layout.root),
                 layout.models.size());
  }
  each_rule_list([&](auto rules) {
    for (const auto& rule : options.*rules) {
      const auto matches = [&](const ModelFile& file) { return !fault_of(file, rules, rule); };
      if (const auto fault = fault_of(layout.models.front(), rules, rule);
          fault && std::ranges::none_of(layout.models, matches))
        fail_input("no model in '{}' fits {}", utf8(layout.root), fault->what());
    }
  });
}

std::optional<Options> with_own_scopes(const FolderLayout& layout, const ModelFile& file, Options options) {
  if (layout.models.size() == 1) return options;
  const bool limited = includes_only_some(options);
  each_rule_list([&](auto rules) {
    std::erase_if(options.*rules, [&](const auto& rule) { return fault_of(file, rules, rule).has_value(); });
  });
  return limited && !includes_only_some(options) ? std::nullopt : std::optional(options);
}

std::string choose_mode(const ModelFile& file, const std::string& why_no_data, Options& options) {
  const bool has_data = why_no_data.empty() || !options.stats.empty() || !options.ranges.empty();
  if (options.mode != Mode::automatic) return "";
  if (file.role == ModelFile::Role::decoder && allows_mode(options, Mode::weights8, has_data)) {
    options.mode = Mode::weights8;
    const std::vector<Override> dynamic = overrides_for_encoded(file.graph, options);
    options.overrides.insert(options.overrides.end(), dynamic.begin(), dynamic.end());
    return text("weights8, since a decoder spends its time reading weights{}. --mode weights4 makes it smaller still",
                dynamic.empty() ? "" : ", and dynamic for the layers that read the encoder's output");
  }
  for (const Mode mode : {Mode::dynamic, Mode::weights8}) {
    if (has_data || !allows_mode(options, mode, false)) continue;
    options.mode = mode;
    return text("{}, since {}", name_of(mode), why_no_data);
  }
  return "auto, which takes ranges from the data wherever that is accurate";
}

}  // namespace octile
