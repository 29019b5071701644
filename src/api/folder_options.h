#pragma once

// What the user's options mean for each model of a folder.

#include <optional>
#include <string>

#include "folder/layout.h"
#include "octile/options.h"

namespace octile {

/// Throws for an option that can serve only one model, and for a scope rule that matches nothing in any.
void check_folder_options(const FolderLayout& layout, const Options& options);

/// With only the scope rules that match something in the file. Nothing if the rules include none of its nodes.
std::optional<Options> with_own_scopes(const FolderLayout& layout, const ModelFile& file, Options options);

/// Sets the mode that suits the file, unless the user chose one, and returns what the summary should say of it.
/// `why_no_data` is empty if the file has data.
std::string choose_mode(const ModelFile& file, const std::string& why_no_data, Options& options);

}  // namespace octile
