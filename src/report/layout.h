#pragma once

// A model as boxes and links, with quantizers folded into the links and weights into the boxes.

#include <cstddef>
#include <string>
#include <vector>

#include "plan/read_back/read_back.h"

namespace octile {

/// In pixels, with y growing downwards.
struct Point {
  float x = 0;
  float y = 0;
};

struct Box {
  enum class Kind { input, node, output };

  Kind kind = Kind::node;
  std::string name;                 ///< of the node or tensor
  std::string op;                   ///< empty for an input or output
  std::string owner;                ///< the If, Loop or Scan whose body holds it; empty in the main graph
  std::size_t decision = kNoIndex;  ///< into Plan::decisions
  std::vector<std::size_t> sites;   ///< of its weights and bias
  Point centre;
  float width = 148;  ///< fits two lines of about 22 letters
  float height = 38;
};

struct Link {
  std::size_t from = 0;  ///< into Diagram::boxes, and always less than `to`
  std::size_t to = 0;
  std::string value;
  std::size_t site = kNoIndex;  ///< into Plan::sites, where the value is quantized on the way
  /// From the bottom of one box to the top of the other. Join each two by a curve that leaves and arrives vertically.
  std::vector<Point> points;
};

struct Diagram {
  std::vector<Box> boxes;  ///< in order of execution, bodies included
  std::vector<Link> links;
  float width = 0;
  float height = 0;
};

/// Not yet arranged. A float model works too.
Diagram simplified(const Graph& graph, const Reading& reading);

/// The boxes that are at most `depth` links from the given one.
Diagram neighbourhood(const Diagram& whole, std::size_t box, std::size_t depth);

/// Sets every position, in layers from top to bottom, for the boxes' sizes. Near linear.
void arrange(Diagram& diagram);

/// SVG path data for the link.
std::string path_of(const Link& link);

}  // namespace octile
