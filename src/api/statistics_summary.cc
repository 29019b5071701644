// What the fronts print about statistics and tables.

#include <nlohmann/json.hpp>

#include "api/statistics_state.h"
#include "base/fail.h"
#include "base/text.h"

namespace octile {
namespace {

std::string dumped(const nlohmann::ordered_json& json) {
  return json.dump(2, ' ', false, nlohmann::ordered_json::error_handler_t::replace);
}

std::string with_notes(std::string summary, std::span<const std::string> notes) {
  for (const std::string& note : notes) summary += "\nNote: " + note;
  return summary;
}

}  // namespace

std::string to_text(const Statistics& statistics) {
  const StatisticsState& state = statistics.state();
  std::string summary = text("Statistics of {} from {}", counted(state.data.values.size(), "tensor"),
                             counted(state.data.samples, "sample"));
  if (state.available > state.data.samples) summary += text(" of {}", *state.available);
  if (!state.data.preprocessing.empty()) summary += text(", with {}", state.data.preprocessing);
  return with_notes(std::move(summary), state.notes);
}

std::string to_json(const Statistics& statistics) {
  const StatisticsState& state = statistics.state();
  return dumped(
      {{"model", state.data.model},
       {"preprocessing", state.data.preprocessing},
       {"tensors", state.data.values.size()},
       {"samples", state.data.samples},
       {"samples_available", state.available ? nlohmann::ordered_json(*state.available) : nlohmann::ordered_json()},
       {"notes", state.notes}});
}

std::string to_text(const CalibrationTable& table) {
  return with_notes(text("A table of {} by {}, from {}", counted(table.ranges.size(), "tensor"), name_of(table.method),
                         counted(table.samples, "sample")),
                    table.notes);
}

std::string to_json(const CalibrationTable& table) {
  return dumped({{"tensors", table.ranges.size()},
                 {"method", name_of(table.method)},
                 {"samples", table.samples},
                 {"notes", table.notes}});
}

}  // namespace octile
