#pragma once

// The words for a result's answers and speed, which the summaries, the warnings and the page share.

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "octile/report.h"

namespace octile {

/// "top-1 agreement 96.9% (84.3 to 99.4), 3.9x smaller, 2.1x faster". Speed is left out unless `quantized`.
std::string headline(std::uint64_t float_bytes, std::uint64_t bytes, const std::optional<Verification>& check,
                     bool quantized);

/// Whether every output was compared, and none differs.
bool is_unchanged(const Verification& check);
/// The signal whose worst part, or whose whole, has the least SQNR. Null if no signal was compared.
const OutputFidelity* worst_signal(const Verification& check);
std::vector<std::string> not_compared(const Verification& check);
/// What makes a poor result poor. Empty for any other.
std::string what_is_poor(const Verification& check);

std::vector<std::string> task_lines(const Verification& check);
/// What was not compared, then the worst outputs. Caches and selections are only counted.
std::vector<std::string> fidelity_lines(const Verification& check);
/// The times, then how they were taken. Empty if there are none.
std::vector<std::string> latency_lines(const Verification& check, bool quantized);
/// Why the timing cannot be relied on. Empty if it can.
std::string why_noisy(const Verification& check);

}  // namespace octile
