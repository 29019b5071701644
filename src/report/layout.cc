// A layered drawing: longest-path ranks, barycentre ordering, and Brandes and Köpf's alignment.

#include "report/layout.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <ranges>

#include "base/fail.h"

namespace octile {
namespace {

constexpr float kMargin = 24;
constexpr float kRankGap = 40;
constexpr float kBoxGap = 24;
constexpr float kPortGap = 40;
constexpr int kSweeps = 3;
// Bounds the work: links that would need more places than this in the ranks between their ends are drawn directly.
constexpr std::size_t kMostWaypoints = 250'000;

using Indices = std::vector<std::size_t>;

/// A box, or a place where the links from one box pass a rank together.
struct Vertex {
  std::size_t rank = 0;
  float width = 0;
  std::array<Indices, 2> next;  ///< in the rank above, and below
  std::size_t position = 0;
  float x = 0;
};

class Arranger {
 public:
  explicit Arranger(Diagram& diagram) : diagram_(diagram), boxes_(diagram.boxes.size()), trunks_(boxes_) {
    for (const Box& box : diagram.boxes) vertices_.push_back({.width = box.width});
  }

  void run() {
    rank();
    add_waypoints();
    order();
    place();
    route();
  }

 private:
  void rank() {
    std::vector<Indices> readers(boxes_);
    Indices inputs(boxes_);
    for (const Link& link : diagram_.links) {
      readers[link.from].push_back(link.to);
      ++inputs[link.to];
    }
    for (std::size_t box = 0; box < boxes_; ++box) {
      for (const std::size_t to : readers[box])
        vertices_[to].rank = std::max(vertices_[to].rank, vertices_[box].rank + 1);
    }
    // Moving a box down to its readers shortens the links, unless more of them enter it than leave.
    for (std::size_t box = boxes_; box-- > 0;) {
      if (readers[box].empty() || inputs[box] > readers[box].size()) continue;
      const auto rank_of = [&](std::size_t to) { return vertices_[to].rank; };
      vertices_[box].rank = rank_of(std::ranges::min(readers[box], {}, rank_of)) - 1;
    }
  }

  std::size_t span_of(const Link& link) const { return vertices_[link.to].rank - vertices_[link.from].rank - 1; }

  void add_waypoints() {
    Indices by_span(diagram_.links.size());
    std::iota(by_span.begin(), by_span.end(), 0);
    std::ranges::stable_sort(by_span, {}, [&](std::size_t index) { return span_of(diagram_.links[index]); });
    for (const std::size_t index : by_span) {
      const Link& link = diagram_.links[index];
      Indices& trunk = trunks_[link.from];
      const std::size_t span = span_of(link);
      if (vertices_.size() + span - trunk.size() > boxes_ + kMostWaypoints) continue;
      const auto end = [&] { return trunk.empty() ? link.from : trunk.back(); };
      while (trunk.size() < span) {
        vertices_.push_back({.rank = vertices_[end()].rank + 1});
        connect(end(), vertices_.size() - 1);
        trunk.push_back(vertices_.size() - 1);
      }
      connect(end(), link.to);
    }
  }

  void connect(std::size_t above, std::size_t below) {
    vertices_[above].next[1].push_back(below);
    vertices_[below].next[0].push_back(above);
  }

  void number(const Indices& rank) {
    for (std::size_t i = 0; i < rank.size(); ++i) vertices_[rank[i]].position = i;
  }

  void sort_by_neighbours(Indices& rank, int side) {
    Indices movable;
    for (const std::size_t id : rank) {
      Vertex& vertex = vertices_[id];
      if (vertex.next[side].empty()) continue;
      vertex.x = 0;
      for (const std::size_t other : vertex.next[side]) vertex.x += static_cast<float>(vertices_[other].position);
      vertex.x /= static_cast<float>(vertex.next[side].size());
      movable.push_back(id);
    }
    std::ranges::stable_sort(movable, {}, [&](std::size_t id) { return vertices_[id].x; });
    auto next = movable.begin();
    for (std::size_t& id : rank) {
      if (!vertices_[id].next[side].empty()) id = *next++;
    }
    number(rank);
  }

  void order() {
    for (std::size_t id = 0; id < vertices_.size(); ++id) {
      ranks_.resize(std::max(ranks_.size(), vertices_[id].rank + 1));
      ranks_[vertices_[id].rank].push_back(id);
    }
    for (const Indices& rank : ranks_) number(rank);
    for (int sweep = 0; sweep <= kSweeps; ++sweep) {
      for (Indices& rank : ranks_) sort_by_neighbours(rank, 0);
      if (sweep == kSweeps) break;
      for (Indices& rank : std::views::reverse(ranks_)) sort_by_neighbours(rank, 1);
    }
  }

  /// Puts each vertex in line with a median neighbour on that side, unless that crosses a long link or another line.
  void align(const Indices& rank, int side, Indices& roots) {
    const auto position = [&](std::size_t id) { return vertices_[id].position; };
    Indices limits(rank.size() + 1, kNoIndex);
    for (std::size_t i = rank.size(); i-- > 0;) {
      limits[i] = limits[i + 1];
      for (const std::size_t other : vertices_[rank[i]].next[side]) {
        if (rank[i] >= boxes_ && other >= boxes_) limits[i] = position(other);
      }
    }
    std::size_t first_free = 0;
    for (std::size_t i = 0; i < rank.size(); ++i) {
      Indices others = vertices_[rank[i]].next[side];
      if (others.empty()) continue;
      std::ranges::sort(others, {}, position);
      if (limits[i] != limits[i + 1]) std::erase_if(others, [&](std::size_t other) { return other < boxes_; });
      for (const std::size_t other : {others[(others.size() - 1) / 2], others[others.size() / 2]}) {
        if (position(other) < first_free || position(other) >= limits[i + 1]) continue;
        roots[rank[i]] = roots[other];
        first_free = position(other) + 1;
        break;
      }
    }
  }

  /// Each vertex's x, with the lines packed to the left.
  std::vector<float> packed(const Indices& roots) const {
    std::vector<std::vector<std::pair<std::size_t, float>>> to_right(vertices_.size());
    Indices waiting(vertices_.size()), ready;
    for (const Indices& rank : ranks_) {
      for (std::size_t i = 1; i < rank.size(); ++i) {
        const float gap = (vertices_[rank[i - 1]].width + vertices_[rank[i]].width) / 2 + kBoxGap;
        to_right[roots[rank[i - 1]]].emplace_back(roots[rank[i]], gap);
        ++waiting[roots[rank[i]]];
      }
    }
    for (std::size_t id = 0; id < roots.size(); ++id) {
      if (roots[id] == id && waiting[id] == 0) ready.push_back(id);
    }
    std::vector<float> xs(vertices_.size());
    for (std::size_t next = 0; next < ready.size(); ++next) {
      for (const auto& [other, gap] : to_right[ready[next]]) {
        xs[other] = std::max(xs[other], xs[ready[next]] + gap);
        if (--waiting[other] == 0) ready.push_back(other);
      }
    }
    for (const std::size_t id : std::views::reverse(ready)) {
      const auto room = [&](const auto& entry) { return xs[entry.first] - entry.second; };
      if (!to_right[id].empty()) xs[id] = room(std::ranges::min(to_right[id], {}, room));
    }
    for (std::size_t id = 0; id < roots.size(); ++id) xs[id] = xs[roots[id]];
    return xs;
  }

  std::vector<float> candidate(int side) {
    Indices roots(vertices_.size());
    std::iota(roots.begin(), roots.end(), 0);
    for (std::size_t i = 0; i < ranks_.size(); ++i) align(ranks_[side == 0 ? i : ranks_.size() - 1 - i], side, roots);
    return packed(roots);
  }

  /// The mean of four placements, aligned up or down and packed left or right, keeps the gaps of each.
  void place() {
    for (Vertex& vertex : vertices_) vertex.x = 0;
    for (const float sign : {1.0F, -1.0F}) {
      for (const int side : {0, 1}) {
        const std::vector<float> xs = candidate(side);
        for (std::size_t id = 0; id < xs.size(); ++id) vertices_[id].x += sign * xs[id] / 4;
      }
      for (Indices& rank : ranks_) {
        std::ranges::reverse(rank);
        number(rank);
      }
    }
    const auto left_of = [](const Vertex& vertex) { return vertex.x - vertex.width / 2; };
    const float shift = kMargin - left_of(*std::ranges::min_element(vertices_, {}, left_of));
    for (Vertex& vertex : vertices_) {
      vertex.x += shift;
      diagram_.width = std::max(diagram_.width, vertex.x + vertex.width / 2 + kMargin);
    }
  }

  void route() {
    const float height = std::ranges::max_element(diagram_.boxes, {}, &Box::height)->height;
    const auto y_of = [&](std::size_t id) {
      return kMargin + height / 2 + static_cast<float>(vertices_[id].rank) * (height + kRankGap);
    };
    diagram_.height = 2 * kMargin + static_cast<float>(ranks_.size()) * (height + kRankGap) - kRankGap;
    for (std::size_t box = 0; box < boxes_; ++box) diagram_.boxes[box].centre = {vertices_[box].x, y_of(box)};
    std::vector<Indices> turns(boxes_);  // the waypoints of each trunk where a straight run ends
    for (std::size_t box = 0; box < boxes_; ++box) {
      const Indices& trunk = trunks_[box];
      for (std::size_t i = 1; i < trunk.size(); ++i) {
        if (vertices_[trunk[i]].x != vertices_[trunk[i - 1]].x) turns[box].push_back(i);
      }
    }
    std::vector<std::vector<Link*>> arriving(boxes_);
    for (Link& link : diagram_.links) {
      const Box& from = diagram_.boxes[link.from];
      const Indices& trunk = trunks_[link.from];
      const std::size_t span = span_of(link) <= trunk.size() ? span_of(link) : 0;
      link.points = {{from.centre.x, from.centre.y + from.height / 2}};
      auto turn = turns[link.from].begin();
      for (std::size_t first = 0; first < span;) {
        const std::size_t end = turn == turns[link.from].end() ? span : std::min(span, *turn++);
        link.points.push_back({vertices_[trunk[first]].x, y_of(trunk[first]) - height / 2});
        link.points.push_back({vertices_[trunk[first]].x, y_of(trunk[end - 1]) + height / 2});
        first = end;
      }
      arriving[link.to].push_back(&link);
    }
    for (std::size_t box = 0; box < boxes_; ++box) end_links(diagram_.boxes[box], arriving[box]);
  }

  /// Spreads the links over the top of the box.
  static void end_links(const Box& box, std::vector<Link*>& links) {
    std::ranges::stable_sort(links, {}, [](const Link* link) { return link->points.back().x; });
    const auto count = static_cast<float>(links.size());
    const float gap = std::min(kPortGap, box.width / (count + 1));
    for (std::size_t i = 0; i < links.size(); ++i) {
      const float offset = (static_cast<float>(i) - (count - 1) / 2) * gap;
      links[i]->points.push_back({box.centre.x + offset, box.centre.y - box.height / 2});
    }
  }

  Diagram& diagram_;
  std::size_t boxes_;  // the first vertices are theirs
  std::vector<Vertex> vertices_;
  std::vector<Indices> trunks_;  // by box: its waypoints, from the top
  std::vector<Indices> ranks_;
};

}  // namespace

void arrange(Diagram& diagram) {
  diagram.width = diagram.height = 2 * kMargin;
  if (!diagram.boxes.empty()) Arranger(diagram).run();
}

std::string path_of(const Link& link) {
  std::string path = text("M{:.0f} {:.0f}", link.points.front().x, link.points.front().y);
  for (std::size_t i = 1; i < link.points.size(); ++i) {
    const Point from = link.points[i - 1], to = link.points[i];
    const float middle = (from.y + to.y) / 2;
    path += from.x == to.x
                ? text("V{:.0f}", to.y)
                : text("C{:.0f} {:.0f} {:.0f} {:.0f} {:.0f} {:.0f}", from.x, middle, to.x, middle, to.x, to.y);
  }
  return path;
}

}  // namespace octile
