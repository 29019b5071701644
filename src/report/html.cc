// Gathers what the page shows into one JSON value. The page's scripts put it into the document as text, never as
// markup.

#include "report/html.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/fail.h"
#include "base/resources.h"
#include "graph/convert.h"
#include "judge/tally.h"
#include "octile/quantize.h"
#include "report/inspection.h"
#include "report/layout.h"
#include "report/summary_json.h"
#include "report/verdict_text.h"

namespace octile {
namespace {

constexpr std::array kScripts = {"common",     "verdict", "candidates", "samples", "graph",
                                 "navigation", "details", "depth",      "tables",  "main"};

Json index_json(std::size_t index) { return index == kNoIndex ? Json() : Json(index); }

/// How often a weight uses each stretch of its codes, from a bounded number of them.
Json code_histogram(const Tensor& codes, DataType type) {
  constexpr std::size_t kMostBytes = 65536;
  const int bits = bits_of(type);
  const bool is_signed = type == DataType::int8 || type == DataType::int4;
  if (!codes.defined() || !(is_signed || type == DataType::uint8 || type == DataType::uint4)) return {};
  const unsigned mask = (1U << bits) - 1;
  const unsigned lowest = is_signed ? 1U << (bits - 1) : 0;
  const unsigned shift = bits == 8 ? 2 : 0;
  std::vector<std::size_t> counts((mask >> shift) + 1);
  const std::span<const std::byte> bytes = codes.bytes();
  // An odd stride does not keep to one place in each row.
  for (std::size_t at = 0; at < bytes.size(); at += bytes.size() / kMostBytes | 1) {
    for (int low = 0; low < 8; low += bits)
      ++counts[((std::to_integer<unsigned>(bytes[at]) >> low & mask) ^ lowest) >> shift];
  }
  release_mapped(codes);
  return {{"histogram", counts}, {"seen", {-static_cast<int>(lowest), mask - lowest}}};
}

/// Where a value is quantized twice in a row, its link names only the second site.
std::size_t site_before(const Graph& graph, const Reading& reading, std::size_t site) {
  const NodeId node = reading.parts[site].node;
  if (node == kNone || graph.node(node).op != "QuantizeLinear" || graph.node(node).input(0) == kNone) return kNoIndex;
  return reading.traces[graph.node(node).input(0)].site;
}

Json sites_json(const Graph& graph, const Reading& reading) {
  Json sites = Json::array();
  for (std::size_t i = 0; i < reading.plan.sites.size(); ++i) {
    const Site& site = reading.plan.sites[i];
    const SiteParts& parts = reading.parts[i];
    const Quantizer& quantizer = reading.plan.quantizers[site.quantizer];
    const bool is_weight = quantizer.kind == QuantizerKind::weight;
    sites.push_back({{"value", site.value},
                     {"node", parts.node == kNone ? "" : graph.node(parts.node).name()},
                     {"quantizer", site.quantizer},
                     {"before", index_json(site_before(graph, reading, i))},
                     {"codes", is_weight ? code_histogram(parts.codes, quantizer.type) : Json()}});
  }
  return sites;
}

Json quantizer_json(const Quantizer& quantizer) {
  return {{"kind", name_of(quantizer.kind)},
          {"type", name_of(quantizer.type)},
          {"description", describe(quantizer)},
          {"sites", quantizer.sites},
          {"shared_by", quantizer.shared_by}};
}

Json box_json(const Box& box, const Plan& plan) {
  Json json = {{"name", box.name},
               {"op", box.kind == Box::Kind::node    ? box.op
                      : box.kind == Box::Kind::input ? "input"
                                                     : "output"},
               {"x", std::lround(box.centre.x)},
               {"y", std::lround(box.centre.y)},
               {"width", std::lround(box.width)},
               {"height", std::lround(box.height)},
               {"sites", box.sites}};
  if (!box.owner.empty()) json["owner"] = box.owner;
  if (box.decision == kNoIndex) return json;
  const Decision& decision = plan.decisions[box.decision];
  json["layer"] = decision.layer;
  json["precision"] = name_of(decision.precision);
  json["reason"] = decision.reason;
  return json;
}

Json link_json(const Link& link) {
  Json points = Json::array();
  for (const Point point : link.points) points.push_back({std::lround(point.x), std::lround(point.y)});
  return {{"from", link.from}, {"to", link.to}, {"site", index_json(link.site)}, {"points", std::move(points)}};
}

/// What the tiles say in the summary's own words.
Json verdict_json(const Comparison& comparison, const Report* report) {
  const bool quantized =
      report != nullptr ? report->layers.integer + report->layers.weights_only > 0 : comparison.anything_quantized;
  const std::optional<Verification> check = report != nullptr ? report->verification : comparison.verification;
  Json json = {{"quantized", quantized}};
  if (!check) return json;
  json["unchanged"] = is_unchanged(*check);
  json["latency"] = latency_lines(*check, quantized);
  if (const OutputFidelity* worst = worst_signal(*check)) json["worst_output"] = worst->name;
  if (const std::optional<TaskFigure>& task = check->task; task && task->samples > 0) {
    json["figure"] = metric_text(task->value, task->metric, task->unit);
    json["description"] = describe(*task);
  }
  return json;
}

std::string page_data(const Graph& graph, const Reading& reading, const Comparison& comparison, const Report* report,
                      const std::vector<ChangedSample>& samples) {
  const Plan& plan = reading.plan;
  Diagram diagram = simplified(graph, reading);
  arrange(diagram);
  const Json json = {{"version", version()},
                     {"report", report != nullptr ? report_json(*report) : Json()},
                     {"comparison", comparison_json(comparison)},
                     {"verdict", verdict_json(comparison, report)},
                     {"samples", array_of(samples, changed_sample_json)},
                     {"counts", explain_counts(plan)},
                     {"width", diagram.width},
                     {"height", diagram.height},
                     {"boxes", array_of(diagram.boxes, [&](const Box& box) { return box_json(box, plan); })},
                     {"links", array_of(diagram.links, link_json)},
                     {"sites", sites_json(graph, reading)},
                     {"quantizers", array_of(plan.quantizers, quantizer_json)}};
  // No name can then end the script element that holds it.
  std::string safe;
  for (const char letter : json.dump(-1, ' ', false, Json::error_handler_t::replace)) {
    if (letter == '<') {
      safe += "\\u003c";
    } else {
      safe += letter;
    }
  }
  return safe;
}

std::string_view page_file(const std::string& name) { return resources().at("report/page/" + name); }

void fill(std::string& page, std::string_view marker, std::string_view content) {
  page.replace(page.find(marker), marker.size(), content);
}

}  // namespace

std::string html_page(const Graph& quantized, const Reading& reading, const Comparison& comparison,
                      const Report* report, const std::vector<ChangedSample>& samples) {
  std::string scripts;
  for (const char* name : kScripts) scripts += page_file(text("{}.js", name));
  std::string page(page_file("page.html"));
  fill(page, "/* style */", page_file("page.css"));
  fill(page, "/* scripts */", scripts);
  // Last, since names may look like markers.
  fill(page, "/* data */", page_data(quantized, reading, comparison, report, samples));
  return page;
}

}  // namespace octile
