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
std::string milliseconds(double ms);
/// "3.9x smaller, 2.1x faster, 31.0 dB SQNR"
std::string verdict(std::uint64_t float_bytes, std::uint64_t bytes, const std::optional<Verification>& check);
/// The worst outputs first.
std::vector<std::string> fidelity_lines(const Verification& check);

}  // namespace octile
