#pragma once

#include <memory>

#include "octile/plan.h"

namespace octile::python {

/// The C++ side of octile.Plan: return one from a binding, or take one as an argument.
struct SharedPlan {
  std::shared_ptr<const Plan> plan;
};

}  // namespace octile::python
