#pragma once

#include <cstdint>

#include "base/monitor.h"
#include "graph/graph.h"
#include "octile/inputs.h"
#include "octile/options.h"
#include "plan/sizes.h"
#include "runtime/session.h"

namespace octile {

/// Bytes, estimated before anything runs.
struct MemoryNeeds {
  std::uint64_t fixed = 0;        ///< the process, the weights and the statistics
  std::uint64_t each_worker = 0;  ///< the most that one run's tensors take at once
  std::uint64_t outputs = 0;      ///< of one run
  std::uint64_t weights = 0;      ///< one copy of them
  const char* purpose = "";       ///< for a refusal, where not the whole model needs this

  std::uint64_t least() const { return fixed + each_worker; }
};

bool has_fixed_inputs(const Graph& graph);

/// From the lifetimes of tensors.
MemoryNeeds estimate_memory(const Graph& graph, const Sizes& sizes);

/// Rounded up, so that the figure can be given to --max-memory.
std::string needed_text(std::uint64_t bytes);

/// --max-memory, or a safe share of what is free.
std::uint64_t allowed_memory(const Options& options);
int allowed_threads(const Options& options);

/// How a model is run over many samples.
struct Resources {
  int threads = 1;            ///< in all
  int workers = 1;            ///< samples at once
  std::uint64_t allowed = 0;  ///< bytes, in all
  std::uint64_t spare = 0;    ///< bytes that are allowed beyond those workers' needs
  SessionSettings session;
};

/// Side-by-side runs use cores better than threads within one run, but each holds its own tensors. Throws a limit error
/// if even one does not fit.
Resources choose_resources(const MemoryNeeds& needs, const Options& options, const std::stop_token& stop);

/// Tells the user that the result is not the one that more memory would give.
void note_short_memory(std::string_view consequence, Monitor& monitor);

}  // namespace octile
