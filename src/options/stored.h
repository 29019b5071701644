#pragma once

#include <string>

#include "octile/options.h"

namespace octile {

/// The options that shape the prepared graph, the target and the emitted model, as a config file.
std::string shaping_options(const Options& options);

/// Those options, with what `given` says about the data and the resources. Throws if it says more.
Options options_for_applying(const std::string& shaping, const Options& given);

}  // namespace octile
