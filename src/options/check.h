#pragma once

#include "octile/option_table.h"

namespace octile {

/// Throws an input error for values out of bounds, and for options that conflict or would have no effect, as far as
/// that can be told without the target and the model.
void check_options(const Options& given, Command command);

/// Throws an input error for options that describe data, if there is none.
void check_options_for_data(const Options& options, bool has_data);

}  // namespace octile
