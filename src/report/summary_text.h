#pragma once

// What the text of a run and of a comparison share.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "octile/report.h"

namespace octile {

/// A name from a model may hold line breaks or terminal codes.
std::string printable(std::string_view name);
/// Lines under one label.
void add_rows(std::string& page, std::string_view label, const std::vector<std::string>& lines);
/// The task's figure, the outputs, the size and the latency.
void add_verdict_rows(std::string& page, std::uint64_t float_bytes, std::uint64_t bytes,
                      const std::optional<Verification>& check, bool quantized);
void add_messages(std::string& page, const std::vector<std::string>& notes, const std::vector<std::string>& warnings);

}  // namespace octile
