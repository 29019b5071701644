#pragma once

#include <functional>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "subcommand.h"

namespace octile::cli {

/// The words given for each parameter, by its name. A switch that is on has the word "true".
using Arguments = std::map<std::string, std::vector<std::string>, std::less<>>;

/// Throws an input error for an unknown, repeated or missing argument. With --help, nothing else is checked.
Arguments parse(const Subcommand& subcommand, std::span<const std::string> words);

}  // namespace octile::cli
