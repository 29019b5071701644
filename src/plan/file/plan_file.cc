// The part of a saved plan that people read. What differs in it from the data file is a change.

#include "plan/file/plan_file.h"

#include <cmath>
#include <nlohmann/json.hpp>
#include <set>
#include <unordered_map>

#include "base/fail.h"
#include "base/json.h"
#include "base/text.h"
#include "base/text_file.h"
#include "io/mapped_weights.h"

namespace octile {
namespace {

using Json = nlohmann::json;

constexpr std::string_view kFormat = "octile plan";
constexpr int kVersion = 2;

std::string quoted_json(const std::string& word) {
  return Json(word).dump(-1, ' ', false, Json::error_handler_t::replace);
}

/// As it comes back from JSON, which holds only UTF-8.
std::string as_written(const std::string& name) { return Json::parse(quoted_json(name)); }

std::string object_of(const std::vector<std::string>& members) {
  return members.empty() ? "{}" : "{\n    " + joined(members, ",\n    ") + "\n  }";
}

std::string nodes_text(const Plan& plan) {
  std::vector<std::string> lines;
  for (const Decision& each : plan.decisions) {
    if (each.cause == Cause::not_float) continue;
    lines.push_back(text(R"({}: {{"precision": "{}", "op": {}, "reason": {}}})", quoted_json(each.node),
                         name_of(each.precision), quoted_json(each.op), quoted_json(each.reason)));
  }
  return object_of(lines);
}

std::string ranges_text(const Plan& plan) {
  std::vector<std::string> lines;
  std::set<std::string> seen;
  for (const Site& site : plan.sites) {
    const auto found = plan.ranges.find(site.value);
    if (found == plan.ranges.end() || plan.quantizers[site.quantizer].dynamic || !seen.insert(site.value).second)
      continue;
    lines.push_back(text("{}: [{}, {}]", quoted_json(site.value), found->second.low, found->second.high));
  }
  return object_of(lines);
}

const Json& member(const Json& object, const std::string& key, Json::value_t type) {
  const auto found = object.find(key);
  if (found == object.end() || found->type() != type)
    fail_input("'{}' is missing, or is no {}. Restore it", key, Json(type).type_name());
  return *found;
}

void check_keys(const Json& object, const std::vector<std::string>& known) {
  for (const auto& entry : object.items()) {
    if (std::ranges::find(known, entry.key()) == known.end())
      fail_input("there is no entry '{}'. The entries are {}", entry.key(), joined(known));
  }
}

void read_data(const Json& json, const std::filesystem::path& folder, SavedPlan& saved) {
  const Json& data = member(json, "data", Json::value_t::object);
  const std::filesystem::path name = path_from_utf8(member(data, "file", Json::value_t::string).get<std::string>());
  if (name.has_parent_path()) fail_input("its data file must lie beside it, so name that without a folder");
  std::error_code absent;
  if (!std::filesystem::is_regular_file(folder / name, absent))
    fail_input("its data file '{}' is missing. Keep the two together", utf8(folder / name));
  if (member(data, "hash", Json::value_t::string) != text("{:016x}", read_plan_data(folder / name, saved)))
    fail_input("its data file '{}' is damaged, or is another plan's. Save the plan again", utf8(folder / name));
  saved.files.push_back(std::filesystem::absolute(folder / name));
  std::vector<Tensor*> codes;
  for (Site& site : saved.plan.sites) codes.push_back(&site.codes);
  detach_tensors(std::move(codes), "the plan");
  for (const auto& [key, kept] : {std::pair("model", Json(saved.plan.model)), {"options", parse_json(saved.options)}}) {
    if (member(json, key, kept.type()) != kept)
      fail_input("'{}' was changed, and only precisions and ranges can be. Restore it, or quantize again", key);
  }
}

void read_precisions(const Json& nodes, SavedPlan& saved) {
  std::unordered_map<std::string, const Decision*> decisions;
  for (const Decision& decision : saved.plan.decisions) decisions.emplace(as_written(decision.node), &decision);
  for (const auto& entry : nodes.items()) {
    const Json& fields = entry.value();
    if (fields.is_object()) check_keys(fields, {"precision", "op", "reason"});
    const Json word = fields.is_object() ? fields.value("precision", Json()) : fields;
    const std::optional<Precision> precision =
        word.is_string() ? enum_named(word.get<std::string>(), Precision::int16) : std::nullopt;
    if (!precision)
      fail_input("the precision of '{}' must be float, weights4, weights8, dynamic, int8 or int16", entry.key());
    const auto found = decisions.find(entry.key());
    if (found == decisions.end()) {
      saved.precisions[entry.key()] = *precision;
    } else if (found->second->precision != *precision) {
      saved.precisions[found->second->node] = *precision;
    }
  }
}

void read_ranges(const Json& ranges, SavedPlan& saved) {
  std::unordered_map<std::string, std::string> names;
  for (const auto& entry : saved.plan.ranges) names.emplace(as_written(entry.first), entry.first);
  const auto is_float = [](const Json& end) {
    return end.is_number() && std::abs(end.get<double>()) <= std::numeric_limits<float>::max();
  };
  for (const auto& entry : ranges.items()) {
    const Json& ends = entry.value();
    if (!ends.is_array() || ends.size() != 2 || !std::ranges::all_of(ends, is_float))
      fail_input("the range of '{}' must be two finite numbers, such as [0, 6]", entry.key());
    const Range range{ends[0], ends[1]};
    const auto found = names.find(entry.key());
    if (found == names.end()) {
      saved.ranges[entry.key()] = range;
    } else if (saved.plan.ranges.at(found->second) != range) {
      saved.ranges[found->second] = range;
    }
  }
}

SavedPlan read_plan(const std::filesystem::path& path) {
  const Json json = parse_json(read_bytes(path, "it"));
  if (!json.is_object() || json.value("format", Json()) != kFormat)
    fail_input("this is no plan. Make one with 'octile quantize --save-plan'");
  const Json version = json.value("version", Json());
  if (!version.is_number()) fail_input("'version' is missing, or is no number. Restore it");
  if (version != 1 && version != kVersion)
    fail_input("it has format version {}. Upgrade octile to read it", version.dump());
  check_keys(json, {"format", "version", "model", "data", "options", "nodes", "ranges"});
  SavedPlan saved{.files = {std::filesystem::absolute(path)}};
  read_data(json, path.parent_path(), saved);
  read_precisions(member(json, "nodes", Json::value_t::object), saved);
  read_ranges(member(json, "ranges", Json::value_t::object), saved);
  return saved;
}

}  // namespace

void write_plan_files(const SavedPlan& saved, const std::filesystem::path& path) {
  const std::filesystem::path data_path = std::filesystem::path(path).concat(".data");
  AtomicFile file(path), data(data_path);
  const std::uint64_t hash = write_plan_data(saved, data);
  file.write(text(R"({{
  "format": "{}",
  "version": {},
  "model": "{}",
  "data": {{"file": {}, "hash": "{:016x}"}},
  "options": {},
  "nodes": {},
  "ranges": {}
}}
)",
                  kFormat, kVersion, saved.plan.model, quoted_json(utf8(data_path.filename())), hash, saved.options,
                  nodes_text(saved.plan), ranges_text(saved.plan)));
  file.finish();
  data.commit();
  file.commit();
}

SavedPlan load_plan(const std::filesystem::path& path) {
  try {
    return read_plan(path);
  } catch (const Error& error) {
    fail_input("plan '{}': {}", utf8(path), error.what());
  }
}

}  // namespace octile
