#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <map>

#include "backends/onnxruntime/backend.h"
#include "base/files.h"

namespace octile {
namespace {

constexpr std::size_t kFewestRuns = 2;
constexpr std::size_t kMostRuns = 5;
constexpr std::chrono::milliseconds kEnough{500};

/// The trace has one event a line. Names go into it unescaped, so it is not always JSON as a whole.
std::string_view field(std::string_view line, std::string_view key) {
  const std::size_t at = line.rfind(key);
  if (at == std::string_view::npos) return {};
  line.remove_prefix(at + key.size());
  line.remove_prefix(std::min(line.size(), line.find_first_not_of(" :\"")));
  return line.substr(0, line.find_first_of("\",}"));
}

OperatorTotals read_trace(std::string_view trace, std::size_t runs) {
  // By operator and node. A node in a loop comes many times in each run.
  std::map<std::pair<std::string_view, std::string_view>, std::vector<double>> times;
  constexpr std::string_view kEventStart = "\n{\"cat\"";
  for (std::size_t at = trace.find(kEventStart); at != std::string_view::npos;) {
    const std::size_t next = trace.find(kEventStart, at + 1);
    const std::string_view event = trace.substr(at, next - at);
    at = next;
    const std::string_view op = field(event, "\"op_name\"");
    const std::size_t name = event.find("\"name\"");
    const std::size_t name_end = event.rfind("_kernel_time\"");
    // The time of these is that of the nodes inside them.
    if (op.empty() || name_end == std::string_view::npos || op == "If" || op == "Loop" || op == "Scan") continue;
    const std::string microseconds(field(event.substr(0, name), "\"dur\""));
    times[{op, event.substr(name, name_end - name)}].push_back(std::strtod(microseconds.c_str(), nullptr) / 1000);
  }
  OperatorTotals totals;
  for (const auto& [key, calls] : times) {
    OperatorTotal& total = totals[std::string(key.first)];
    ++total.nodes;
    total.ms += std::ranges::min(calls) * static_cast<double>(calls.size()) / static_cast<double>(runs);
  }
  return totals;
}

}  // namespace

OperatorTotals OnnxRuntimeBackend::profile(const Graph& graph, const Sample& sample,
                                           const SessionSettings& settings) const {
  const TemporaryFolder folder;
  SessionSettings traced = settings;
  traced.profile_prefix = folder.path() / "trace";
  Session session(graph, traced);
  const auto start = std::chrono::steady_clock::now();
  std::size_t runs = 0;
  for (; runs < kFewestRuns || (runs < kMostRuns && std::chrono::steady_clock::now() - start < kEnough); ++runs)
    session.feed(sample);
  const MappedFile trace(session.end_profiling());
  return read_trace(trace.text(), runs);
}

}  // namespace octile
