#include "report/drawing.h"

#include <algorithm>
#include <array>
#include <map>

#include "base/fail.h"
#include "report/inspection.h"

namespace octile {
namespace {

constexpr std::string_view kLineColour = "#64748b";
constexpr std::string_view kReplacement = "\xEF\xBF\xBD";
constexpr std::size_t kLabelLetters = 22;
constexpr float kHeaderHeight = 76;
constexpr float kLeastWidth = 640;
constexpr float kPillWidth = 44;

struct Shade {
  std::string_view name, fill;
};
// By Precision, with the two widths of weights alike.
constexpr std::array<Shade, 6> kShades = {{{"float", "#fde8c8"},
                                           {"weights only", "#e9dcfb"},
                                           {"weights only", "#e9dcfb"},
                                           {"dynamic", "#cdeef0"},
                                           {"8-bit", "#d3e5fd"},
                                           {"16-bit", "#d5f0d5"}}};

std::string_view fill_of(const Plan& plan, const Box& box) {
  if (box.decision == kNoIndex) return "#ffffff";
  const Decision& decision = plan.decisions[box.decision];
  return decision.cause == Cause::not_float ? "#f1f5f9" : kShades[static_cast<std::size_t>(decision.precision)].fill;
}

/// 0 unless the text starts with a whole, printable UTF-8 character.
std::size_t letter_length(std::string_view words) {
  const auto byte = [&](std::size_t i) { return static_cast<unsigned char>(words[i]); };
  if (byte(0) < 0x80) return byte(0) < 0x20 || byte(0) == 0x7F ? 0 : 1;
  const std::size_t length = byte(0) >= 0xF0 ? 4 : byte(0) >= 0xE0 ? 3 : 2;
  if (byte(0) < 0xC2 || byte(0) > 0xF4 || words.size() < length) return 0;
  char32_t code = byte(0) & (0x7FU >> length);
  for (std::size_t i = 1; i < length; ++i) {
    if ((byte(i) & 0xC0U) != 0x80) return 0;
    code = code << 6U | (byte(i) & 0x3FU);
  }
  const char32_t least = length == 2 ? 0xA0 : length == 3 ? 0x800 : 0x10000;
  const bool valid = code >= least && code <= 0x10FFFF && (code < 0xD800 || code > 0xDFFF) && (code | 1U) != 0xFFFF;
  return valid ? length : 0;
}

/// As text in XML, or in one of Graphviz's HTML labels. A long name keeps its end, which tells it from its neighbours.
std::string escaped(std::string_view words, std::size_t most = kNoIndex) {
  static const std::map<std::string_view, std::string_view> kEntities = {
      {"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}, {"\"", "&quot;"}, {"]", "&#93;"}};
  std::vector<std::string_view> letters;
  while (!words.empty()) {
    const std::size_t length = letter_length(words);
    letters.push_back(length == 0 ? kReplacement : words.substr(0, length));
    words.remove_prefix(std::max<std::size_t>(length, 1));
  }
  std::string out = letters.size() > most ? "…" : "";
  for (std::size_t i = out.empty() ? 0 : letters.size() - most + 1; i < letters.size(); ++i) {
    const auto entity = kEntities.find(letters[i]);
    out += entity == kEntities.end() ? letters[i] : entity->second;
  }
  return out;
}

/// Graphviz reads backslashes even there.
std::string dot_escaped(std::string_view words, std::size_t most = kNoIndex) {
  std::string out;
  for (const char letter : escaped(words, most)) out.append(letter == '\\' ? 2 : 1, letter);
  return out;
}

std::string heading_of(const Box& box) {
  return box.kind == Box::Kind::node ? box.op : box.kind == Box::Kind::input ? "input" : "output";
}

/// The activation sites that a diagram shows, and a colour for each quantizer that several share.
class Sites {
 public:
  explicit Sites(const Drawing& drawing) : plan_(drawing.plan) {
    for (const Link& link : drawing.diagram.links) {
      if (link.site != kNoIndex && writers.emplace(link.site, link.from).second)
        groups[plan_.sites[link.site].quantizer].push_back(link.site);
    }
    constexpr std::array kPalette = {"#c2185b", "#00796b", "#6a3fc8", "#c75000", "#1565c0", "#55781a", "#8d5524"};
    for (const auto& entry : groups) {
      if (plan_.quantizers[entry.first].sites.size() > 1)
        colours_.emplace(entry.first, kPalette[colours_.size() % kPalette.size()]);
    }
  }

  bool is_shared(std::size_t site) const { return site != kNoIndex && colours_.contains(plan_.sites[site].quantizer); }
  std::string_view colour_of(std::size_t site) const {
    return is_shared(site) ? colours_.at(plan_.sites[site].quantizer) : kLineColour;
  }

  std::map<std::size_t, std::size_t> writers;              ///< the box before each site
  std::map<std::size_t, std::vector<std::size_t>> groups;  ///< by quantizer

 private:
  const Plan& plan_;
  std::map<std::size_t, std::string_view> colours_;
};

std::string svg_header(const Drawing& drawing, float width) {
  constexpr std::size_t kLetters = 110;
  const std::string counts = explain_counts(drawing.plan);
  std::string out =
      text(R"(<svg xmlns="http://www.w3.org/2000/svg" width="{0:.0f}" height="{1:.0f}" viewBox="0 0 {0:.0f} {1:.0f}")"
           R"( font-family="system-ui, sans-serif" font-size="11" fill="#0f172a">)"
           "\n<title>{2}</title>\n"
           R"(<rect width="100%" height="100%" fill="#ffffff"/>)"
           R"(<text x="24" y="26" font-size="15" font-weight="600">{3}</text><text x="24" y="45">{4}</text>)",
           width, drawing.diagram.height + kHeaderHeight, escaped(drawing.title), escaped(drawing.title, kLetters / 2),
           escaped(counts.size() > kLetters ? counts.substr(0, counts.find(':')) : counts));
  int x = 24;
  for (const std::size_t shade : {0, 2, 3, 4, 5}) {
    out += text(R"(<rect x="{}" y="56" width="12" height="12" rx="3" fill="{}" stroke="#94a3b8"/>)", x,
                kShades[shade].fill);
    out += text(R"(<text x="{}" y="66">{}</text>)", x + 17, kShades[shade].name);
    x += 34 + 6 * static_cast<int>(kShades[shade].name.size());
  }
  out += text(R"(<path d="M{} 62h28" stroke="#c2185b" stroke-width="1.5" stroke-dasharray="4 3"/>)", x);
  return out + text(R"(<text x="{}" y="66">joins one quantizer's sites</text>)"
                    "\n",
                    x + 34);
}

std::string svg_box(const Drawing& drawing, std::size_t index) {
  const Box& box = drawing.diagram.boxes[index];
  std::string hint = escaped(box.name);
  if (!box.owner.empty()) hint += ", in " + escaped(box.owner);
  if (box.decision != kNoIndex) {
    const Decision& decision = drawing.plan.decisions[box.decision];
    hint += text("\n{}: {}", name_of(decision.precision), escaped(decision.reason));
  }
  for (const std::size_t site : box.sites) {
    const std::size_t id = drawing.plan.sites[site].quantizer;
    hint += text("\nQ{} {}, {}", id, name_of(drawing.plan.quantizers[id].kind), describe(drawing.plan.quantizers[id]));
  }
  const bool focus = index == drawing.focus;
  return text(R"svg(<g class="box" transform="translate({:.0f} {:.0f})"><title>{}</title>)svg"
              R"(<rect x="{}" y="{}" width="{}" height="{}" rx="{}" fill="{}" stroke="{}" stroke-width="{}"{}/>)"
              R"(<text y="-3" font-weight="600" font-size="12">{}</text><text y="12" font-size="10">{}</text></g>)"
              "\n",
              box.centre.x, box.centre.y, hint, -box.width / 2, -box.height / 2, box.width, box.height,
              box.kind == Box::Kind::node ? 6 : box.height / 2, fill_of(drawing.plan, box),
              focus ? "#0f172a" : "#94a3b8", focus ? 2.5 : 1, box.owner.empty() ? "" : R"( stroke-dasharray="3 2")",
              escaped(heading_of(box), kLabelLetters), escaped(box.name, kLabelLetters));
}

/// Each site is a pill under the box that writes it.
std::string svg_sites(const Drawing& drawing, const Sites& sites) {
  std::map<std::size_t, Point> places;
  std::map<std::size_t, float> pills_under;
  std::string joins, pills;
  for (const auto& [site, writer] : sites.writers) {
    const Box& box = drawing.diagram.boxes[writer];
    const Point at =
        places[site] = {box.centre.x + (kPillWidth + 2) * pills_under[writer]++, box.centre.y + box.height / 2 + 10};
    const std::size_t id = drawing.plan.sites[site].quantizer;
    const bool shared = sites.is_shared(site);
    pills +=
        text(R"svg(<g class="site" data-quantizer="{0}" transform="translate({1:.0f} {2:.0f})">)svg"
             R"(<title>{3}: {4}</title><rect x="{8}" y="-7" width="{9}" height="14" rx="7" fill="{5}" stroke="{6}"/>)"
             R"(<text y="3.5" font-size="10" fill="{7}">Q{0}</text></g>)"
             "\n",
             id, at.x, at.y, escaped(drawing.plan.sites[site].value), describe(drawing.plan.quantizers[id]),
             shared ? sites.colour_of(site) : "#ffffff", sites.colour_of(site), shared ? "#ffffff" : "#334155",
             -kPillWidth / 2, kPillWidth);
  }
  for (auto [id, group] : sites.groups) {
    std::ranges::sort(group, {}, [&](std::size_t site) { return std::pair(places[site].y, places[site].x); });
    for (std::size_t i = 1; i < group.size(); ++i) {
      const Point from = places[group[i - 1]], to = places[group[i]];
      // Far enough to the side to clear a box.
      const float side = std::max(from.x, to.x) + (std::abs(from.x - to.x) < 2 * kPillWidth ? 124.0F : 0.0F);
      joins +=
          text(R"(<path class="join" data-quantizer="{}" d="M{:.0f} {:.0f}C{:.0f} {:.0f} {:.0f} {:.0f} {:.0f} {:.0f}")"
               R"( fill="none" stroke="{}" stroke-width="1.5" stroke-dasharray="4 3"/>)"
               "\n",
               id, from.x, from.y, side, from.y, side, to.y, to.x, to.y, sites.colour_of(group[i]));
    }
  }
  return joins + pills;
}

std::string dot_boxes(const Drawing& drawing) {
  std::map<std::string, std::string> by_owner;
  for (std::size_t index = 0; index < drawing.diagram.boxes.size(); ++index) {
    const Box& box = drawing.diagram.boxes[index];
    by_owner[box.owner] += text("  n{} [label=<<b>{} </b><br/>{}>, fillcolor=\"{}\"{}];\n", index,
                                dot_escaped(heading_of(box)), dot_escaped(box.name, 3 * kLabelLetters),
                                fill_of(drawing.plan, box), index == drawing.focus ? ", penwidth=3" : "");
  }
  std::string out;
  std::size_t clusters = 0;
  for (const auto& [owner, boxes] : by_owner) {
    out += owner.empty() ? boxes
                         : text("  subgraph cluster_{} {{\n  label=<in {}>; style=dashed;\n{}  }}\n", clusters++,
                                dot_escaped(owner), boxes);
  }
  return out;
}

}  // namespace

std::string to_dot(const Drawing& drawing) {
  const Sites sites(drawing);
  std::string out = text(
      "digraph model {{\n  label=<{}<br/>{}>; labelloc=t; fontname=Helvetica; ranksep=0.25;\n"
      "  node [shape=box, style=\"rounded,filled\", color=\"#94a3b8\", fontname=Helvetica, fontsize=10];\n"
      "  edge [color=\"{}\", arrowsize=0.6];\n",
      dot_escaped(drawing.title), dot_escaped(explain_counts(drawing.plan)), kLineColour);
  out += dot_boxes(drawing);
  for (const auto& [site, writer] : sites.writers) {
    const std::size_t id = drawing.plan.sites[site].quantizer;
    const bool shared = sites.is_shared(site);
    out += text("  s{} [label=\"Q{}\", tooltip=\"{}\", height=0.2, width=0.5, fillcolor=\"{}\", fontcolor={}];\n", site,
                id, describe(drawing.plan.quantizers[id]), shared ? sites.colour_of(site) : "#ffffff",
                shared ? "white" : "black");
    out += text("  n{} -> s{} [arrowhead=none];\n", writer, site);
  }
  for (const Link& link : drawing.diagram.links) {
    out += link.site == kNoIndex
               ? text("  n{} -> n{};\n", link.from, link.to)
               : text("  s{} -> n{} [color=\"{}\"];\n", link.site, link.to, sites.colour_of(link.site));
  }
  for (const auto& [id, group] : sites.groups) {
    for (std::size_t i = 1; i < group.size(); ++i) {
      out += text("  s{} -> s{} [style=dashed, dir=none, constraint=false, color=\"{}\"];\n", group[i - 1], group[i],
                  sites.colour_of(group[i]));
    }
  }
  return out + "}\n";
}

std::string to_svg(Drawing drawing) {
  arrange(drawing.diagram);
  const Sites sites(drawing);
  const float width = std::max(drawing.diagram.width, kLeastWidth);
  std::string out = svg_header(drawing, width);
  out += text(R"svg(<g transform="translate({:.0f} {})" text-anchor="middle">)svg"
              "\n",
              (width - drawing.diagram.width) / 2, kHeaderHeight);
  for (const Link& link : drawing.diagram.links) {
    out += text(R"(<path d="{}" fill="none" stroke="{}" stroke-width="{}"/>)"
                "\n",
                path_of(link), sites.colour_of(link.site), sites.is_shared(link.site) ? 2 : 1);
  }
  for (std::size_t index = 0; index < drawing.diagram.boxes.size(); ++index) out += svg_box(drawing, index);
  return out + svg_sites(drawing, sites) + "</g>\n</svg>\n";
}

}  // namespace octile
