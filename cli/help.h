#pragma once

#include <span>
#include <string>

#include "subcommand.h"

namespace octile::cli {

std::string program_help(std::span<const Subcommand> subcommands);
std::string subcommand_help(const Subcommand& subcommand);

}  // namespace octile::cli
