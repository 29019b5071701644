#include "octile/inspect.h"

#include <algorithm>
#include <numeric>
#include <set>
#include <unordered_set>

#include "base/fail.h"
#include "base/files.h"
#include "base/text.h"
#include "io/onnx.h"
#include "plan/weight_account.h"
#include "report/drawing.h"
#include "rewrite/rewrite.h"
#include "verify/rules/rules.h"

namespace octile {
namespace {

constexpr int kDefaultDepth = 3;

Graph read_typed(const ModelSource& model, Monitor& monitor) {
  Graph graph = read_onnx(model, monitor);
  monitor.check();
  infer_shapes(graph);
  monitor.check();
  return graph;
}

/// What a name stands for.
class Place {
 public:
  Place(const Graph& graph, const Reading& reading, std::string_view option, const std::string& name)
      : graph_(graph), reading_(reading), plan_(reading.plan) {
    if (find_tensor(name) || find_node(name)) return;
    const RewriteRecord record = recorded_rewrites(graph).value_or(RewriteRecord());
    for (const auto& [heir, gone] : record.successors) {
      if (std::ranges::count(gone, name) > 0 && find_node(heir)) return;
    }
    std::set<std::string> known;
    for (const Site& site : plan_.sites) known.insert(site.value);
    for (const Decision& decision : plan_.decisions) known.insert({decision.node, decision.writes});
    const std::vector<std::string> nearest = nearest_names(name, std::vector(known.begin(), known.end()));
    fail_input("{}: '{}' has no tensor or node '{}'{}", option, graph.facts.label, name,
               nearest.empty() ? "" : ". The nearest are " + listed(nearest));
  }

  std::set<std::size_t> sites, decisions;

 private:
  void add_sites_of(const std::string& value) {
    for (std::size_t site = 0; site < plan_.sites.size(); ++site) {
      if (plan_.sites[site].value == value) sites.insert(site);
    }
  }

  bool find_value(ValueId id) {
    if (id == kNone) return false;
    const Trace& trace = reading_.traces[id];
    if (trace.step != kNoIndex) decisions.insert(trace.step);
    if (trace.grid != kNoIndex && sites.empty()) sites.insert(trace.grid);
    return true;
  }

  bool find_tensor(const std::string& name) {
    add_sites_of(name);
    for (std::size_t index = 0; index < plan_.decisions.size(); ++index) {
      if (plan_.decisions[index].writes != name) continue;
      decisions.insert(index);
      add_sites_of(plan_.decisions[index].output);
    }
    const ValueId id = graph_.find_value(name);
    for (std::size_t site = 0; id != kNone && site < plan_.sites.size(); ++site) {
      const SiteParts& parts = reading_.parts[site];
      const Node& node = graph_.node(parts.node);
      if (parts.scale_id == id || (node.op.ends_with("uantizeLinear") && node.input(0) == id)) sites.insert(site);
    }
    return find_value(id) || !sites.empty() || !decisions.empty();
  }

  bool find_node(const std::string& name) {
    const Decision* decision = plan_.decision_of(name);
    if (decision == nullptr) {
      const NodeId id = graph_.find_node(name);
      return id != kNone && find_value(graph_.node(id).output());
    }
    const auto index = static_cast<std::size_t>(decision - plan_.decisions.data());
    decisions.insert(index);
    add_sites_of(decision->output);
    if (index >= reading_.steps.size()) return true;
    const Step& step = reading_.steps[index];
    sites.insert(step.results.begin(), step.results.end());
    for (const Trace& input : step.inputs) {
      if (input.grid != kNoIndex) sites.insert(input.grid);
    }
    return true;
  }

  const Graph& graph_;
  const Reading& reading_;
  const Plan& plan_;
};

std::vector<std::size_t> all_of(std::size_t count) {
  std::vector<std::size_t> indices(count);
  std::iota(indices.begin(), indices.end(), 0);
  return indices;
}

void select(const Graph& graph, const Reading& reading, Inspection& inspection) {
  const Plan& plan = reading.plan;
  const InspectOptions& options = inspection.options;
  if (!options.at.empty()) {
    const Place place(graph, reading, "--at", options.at);
    std::set<std::size_t> quantizers;
    for (const std::size_t site : place.sites) quantizers.insert(plan.sites[site].quantizer);
    inspection.quantizers.assign(quantizers.begin(), quantizers.end());
    inspection.decisions.assign(place.decisions.begin(), place.decisions.end());
  } else if (options.quantizer) {
    if (*options.quantizer >= plan.quantizers.size()) {
      fail_input("--quantizer {}: '{}' has {}, numbered from 0", *options.quantizer, inspection.model,
                 counted(plan.quantizers.size(), "quantizer"));
    }
    inspection.quantizers = {*options.quantizer};
  } else {
    inspection.quantizers = all_of(plan.quantizers.size());
    inspection.decisions = all_of(plan.decisions.size());
  }
}

/// Drops the findings about other places than those asked for.
void narrow_findings(const Inspection& inspection, RuleCheck& rules) {
  std::unordered_set<std::string> nodes;
  for (const std::size_t index : inspection.decisions) nodes.insert(inspection.plan.decisions[index].node);
  for (const std::size_t index : inspection.quantizers) {
    const Quantizer& quantizer = inspection.plan.quantizers[index];
    for (const std::size_t site : quantizer.sites) {
      nodes.insert(inspection.site_nodes[site]);
      if (quantizer.kind == QuantizerKind::activation) continue;
      for (const Reader& reader : inspection.plan.sites[site].readers) nodes.insert(reader.node);
    }
  }
  for (std::vector<Finding>* findings : {&rules.violations, &rules.unfused})
    std::erase_if(*findings, [&](const Finding& finding) { return !nodes.contains(finding.node); });
}

std::size_t box_named(const Graph& graph, const Reading& reading, const Diagram& diagram, const std::string& name) {
  const auto named = std::ranges::find(diagram.boxes, name, &Box::name);
  if (named != diagram.boxes.end()) return named - diagram.boxes.begin();
  const Place place(graph, reading, "--around", name);
  for (std::size_t index = 0; index < diagram.boxes.size(); ++index) {
    const Box& box = diagram.boxes[index];
    const auto is_asked = [&](std::size_t site) { return place.sites.contains(site); };
    if (place.decisions.contains(box.decision) || std::ranges::any_of(box.sites, is_asked)) return index;
  }
  for (const Link& link : diagram.links) {
    if (place.sites.contains(link.site)) return link.from;
  }
  fail_input("--around: '{}' is not drawn, since it is a constant or was folded away. Name a node next to it", name);
}

}  // namespace

Inspection inspect(const ModelSource& model, const InspectOptions& options, const Control& control) {
  const bool narrowed = !options.at.empty() || options.quantizer;
  if (!options.at.empty() && options.quantizer) fail_input("--at and --quantizer each choose what to show; keep one");
  const std::optional<Target> target =
      options.target.empty() ? std::nullopt : std::optional(load_target(options.target));
  Monitor monitor(control);
  const Graph graph = read_typed(model, monitor);
  Reading reading = read_model(graph);
  Inspection inspection{.model = graph.facts.label, .options = options};
  select(graph, reading, inspection);
  for (const SiteParts& parts : reading.parts) inspection.site_nodes.push_back(graph.node(parts.node).name());
  if (target) inspection.rules = check_rules(graph, reading, *target);
  inspection.weights = account_for_weights(graph);
  inspection.plan = std::move(reading.plan);
  if (inspection.rules && narrowed) narrow_findings(inspection, *inspection.rules);
  monitor.files()->require_unchanged();
  return inspection;
}

std::string draw(const ModelSource& model, DrawingFormat format, const DrawOptions& options, const Control& control) {
  if (options.depth && options.around.empty()) fail_input("--depth has no effect without --around; name a node");
  if (options.depth.value_or(0) < 0) fail_input("--depth must be 0 or more, not {}", *options.depth);
  Monitor monitor(control);
  const Graph graph = read_typed(model, monitor);
  const Reading reading = read_model(graph);
  Drawing drawing{graph.facts.label, reading.plan, simplified(graph, reading)};
  if (!options.around.empty()) {
    const std::size_t centre = box_named(graph, reading, drawing.diagram, options.around);
    const Box box = drawing.diagram.boxes[centre];
    drawing.diagram = neighbourhood(drawing.diagram, centre, options.depth.value_or(kDefaultDepth));
    const auto is_centre = [&](const Box& each) { return each.kind == box.kind && each.name == box.name; };
    drawing.focus = std::ranges::find_if(drawing.diagram.boxes, is_centre) - drawing.diagram.boxes.begin();
  }
  monitor.files()->require_unchanged();
  return format == DrawingFormat::dot ? to_dot(drawing) : to_svg(std::move(drawing));
}

void draw(const ModelSource& model, const std::filesystem::path& path, const DrawOptions& options,
          const Control& control) {
  const std::string ending = lower_case(utf8(path.extension()));
  if (ending != ".dot" && ending != ".svg") fail_input("'{}' must end in .dot or .svg, to pick the format", utf8(path));
  Control recording = control;
  recording.files = Monitor(control).files();
  recording.files->add_output("-o", path);
  write_file(path, draw(model, ending == ".dot" ? DrawingFormat::dot : DrawingFormat::svg, options, recording));
}

}  // namespace octile
