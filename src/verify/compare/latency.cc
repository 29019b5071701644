#include "verify/compare/latency.h"

#include <algorithm>
#include <map>

#include "base/platform/system.h"

namespace octile {

std::vector<OperatorTime> time_operators(const Backend& backend, const Graph& floats, const Graph& quantized,
                                         const Sample& sample, const SessionSettings& settings, Monitor& monitor) {
  Stage stage(monitor, "Timing operators", 2, "model");
  std::map<std::string, OperatorTime> by_op;
  for (const auto& [op, total] : backend.profile(floats, sample, settings)) by_op[op] = {op, total.nodes, total.ms};
  platform::trim_heap();
  stage.advance();
  for (const auto& [op, total] : backend.profile(quantized, sample, settings)) {
    OperatorTime& time = by_op.try_emplace(op, OperatorTime{op}).first->second;
    time.quantized_nodes = total.nodes;
    time.quantized_ms = total.ms;
  }
  platform::trim_heap();
  stage.advance();
  std::vector<OperatorTime> times;
  for (auto& [op, time] : by_op) times.push_back(std::move(time));
  std::ranges::stable_sort(times, std::greater(),
                           [](const OperatorTime& time) { return std::pair(time.quantized_ms, time.float_ms); });
  return times;
}

}  // namespace octile
