#pragma once

#include <string>

#include "octile/plan.h"
#include "report/layout.h"

namespace octile {

struct Drawing {
  std::string title;
  const Plan& plan;
  Diagram diagram;
  std::size_t focus = kNoIndex;  ///< a box to stand out
};

/// For Graphviz to lay out.
std::string to_dot(const Drawing& drawing);
std::string to_svg(Drawing drawing);

}  // namespace octile
