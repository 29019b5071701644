#pragma once

#include <filesystem>
#include <string_view>

namespace octile {

/// A runtime's shared library, such as lib`stem`.so.1.24.2: from the folder that the variable OCTILE_ORT_DIR or
/// OCTILE_OPENVINO_DIR names, else the one given to `set_runtime_folder`, else by its plain name for the system to
/// find.
std::filesystem::path find_runtime_library(std::string_view runtime, std::string_view stem);

}  // namespace octile
