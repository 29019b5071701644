#pragma once

// Between C++ and the plain forms that octile/_arguments.py and octile/_data.py make. All of it needs the GIL.

#include <filesystem>
#include <string>
#include <string_view>

#include "binding.h"
#include "octile/inputs.h"
#include "octile/option_table.h"

namespace octile::python {

/// Names and paths need not be valid UTF-8, and survive the trip in both directions.
std::string to_string(nb::handle text);
nb::str to_str(std::string_view text);
/// Always printable.
nb::str to_message(std::string_view text);

std::filesystem::path to_path(nb::handle text);
nb::str from_path(const std::filesystem::path& path);

/// A str is a path, and bytes are a serialised model.
ModelSource to_model(nb::handle model);
/// A list of (name, dtype name, shape, bytes-like). The tensors view the buffers and keep them alive.
Sample to_sample(nb::handle arrays);
/// None, a str, or a list or dict of the same.
OptionValue to_option_value(nb::handle value);

template <typename Items, typename Convert>
nb::list to_list(const Items& items, Convert convert) {
  nb::list result;
  for (const auto& item : items) result.append(convert(item));
  return result;
}

}  // namespace octile::python
