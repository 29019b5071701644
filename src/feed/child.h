#pragma once

// Tokenizers, chat templates and sound files are handled by their own libraries, which are optional Python packages.

#include <filesystem>
#include <nlohmann/json.hpp>
#include <string_view>

#include "base/monitor.h"

namespace octile {

/// Gives the request to a script of feed/python/, and returns its answer. The script's notes and warnings go to the
/// monitor, and its refusal becomes an input error. The two files of the exchange are written in `folder`.
nlohmann::json ask_python(std::string_view script, const nlohmann::json& request, const std::filesystem::path& folder,
                          Monitor& monitor);

}  // namespace octile
