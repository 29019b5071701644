#pragma once

#include <vector>

#include "refine/evidence.h"

namespace octile {

/// Takes the draft through the recipe's steps, and lists in the report what each did and which layers are the worst.
void refine(Draft& draft, Evidence& evidence, Report& report);

}  // namespace octile
