// Read-only views of a plan. Each keeps the plan alive.

#include "plan.h"

#include <string>

#include "binding.h"
#include "convert.h"

namespace octile::python {
namespace {

template <typename Part>
struct View {
  std::shared_ptr<const Plan> plan;
  const Part* part;

  const Part* operator->() const { return part; }
};

template <typename Part>
nb::object view_of(const std::shared_ptr<const Plan>& plan, const Part* part) {
  return part == nullptr ? nb::none() : nb::cast(View<Part>{plan, part});
}

template <typename Part>
nb::list views_of(const std::shared_ptr<const Plan>& plan, const std::vector<Part>& parts) {
  return to_list(parts, [&](const Part& part) { return view_of(plan, &part); });
}

/// Two views are equal when they show the same part of the same plan.
template <typename Part>
nb::class_<View<Part>> view_class(nb::module_& module, const char* name, const char* doc) {
  return nb::class_<View<Part>>(module, name, doc)
      .def(
          "__eq__", [](const View<Part>& a, const View<Part>& b) { return a.part == b.part; }, nb::is_operator())
      .def("__hash__", [](const View<Part>& view) { return std::hash<const Part*>()(view.part); });
}

template <typename T>
nb::object to_array(const std::vector<T>& values) {
  const nb::bytes bytes(values.data(), values.size() * sizeof(T));
  return nb::module_::import_("numpy").attr("frombuffer")(bytes, to_str(name_of(kDataTypeOf<T>)));
}

nb::tuple reader_tuple(const Reader& reader) { return nb::make_tuple(to_str(reader.node), reader.input); }

void bind_site(nb::module_& module) {
  using V = const View<Site>&;
  view_class<Site>(module, "Site", "A place in the graph: a value, as read by some of its consumers.")
      .def_prop_ro("value", [](V site) { return to_str(site->value); })
      .def_prop_ro("readers", [](V site) { return to_list(site->readers, reader_tuple); })
      .def_prop_ro("feeds_output", [](V site) { return site->feeds_output; })
      .def_prop_ro("quantizer", [](V site) { return view_of(site.plan, &site.plan->quantizers.at(site->quantizer)); })
      .def("__repr__", [](V site) {
        return nb::str("Site({!r}, readers={})").format(to_str(site->value), to_list(site->readers, reader_tuple));
      });
}

void bind_quantizer(nb::module_& module) {
  using V = const View<Quantizer>&;
  view_class<Quantizer>(module, "Quantizer", "Real value = scale * (code - zero point), for all of its sites.")
      .def_prop_ro("kind", [](V quantizer) { return to_str(name_of(quantizer->kind)); })
      .def_prop_ro("type", [](V quantizer) { return to_str(name_of(quantizer->type)); })
      .def_prop_ro("granularity", [](V quantizer) { return to_str(name_of(quantizer->granularity)); })
      .def_prop_ro("axis", [](V quantizer) { return quantizer->axis; })
      .def_prop_ro("block_size", [](V quantizer) { return quantizer->block_size; })
      .def_prop_ro("dynamic", [](V quantizer) { return quantizer->dynamic; })
      .def_prop_ro("symmetric", [](V quantizer) { return quantizer->symmetric; })
      .def_prop_ro("lowest", [](V quantizer) { return quantizer->lowest; })
      .def_prop_ro("highest", [](V quantizer) { return quantizer->highest; })
      .def_prop_ro("scales", [](V quantizer) { return to_array(quantizer->scales); })
      .def_prop_ro("zero_points", [](V quantizer) { return to_array(quantizer->zero_points); })
      .def_prop_ro("shared_by", [](V quantizer) { return to_list(quantizer->shared_by, to_str); })
      .def_prop_ro("sites",
                   [](V quantizer) {
                     const auto& plan = quantizer.plan;
                     return to_list(quantizer->sites, [&](std::size_t i) { return view_of(plan, &plan->sites.at(i)); });
                   })
      .def("__repr__", [](V quantizer) {
        return nb::str("Quantizer({}, {}, per {}, sites={})")
            .format(to_str(name_of(quantizer->kind)), to_str(name_of(quantizer->type)),
                    to_str(name_of(quantizer->granularity)), quantizer->sites.size());
      });
}

void bind_decision(nb::module_& module) {
  using V = const View<Decision>&;
  view_class<Decision>(module, "Decision", "How a node computes, and why.")
      .def_prop_ro("node", [](V decision) { return to_str(decision->node); })
      .def_prop_ro("op", [](V decision) { return to_str(decision->op); })
      .def_prop_ro("layer", [](V decision) { return decision->layer; })
      .def_prop_ro("precision", [](V decision) { return to_str(name_of(decision->precision)); })
      .def_prop_ro("cause", [](V decision) { return to_str(name_of(decision->cause)); })
      .def_prop_ro("reason", [](V decision) { return to_message(decision->reason); })
      .def("__repr__", [](V decision) {
        return nb::str("Decision({!r}, {}, {}, {!r})")
            .format(to_str(decision->node), to_message(decision->op), to_str(name_of(decision->precision)),
                    to_message(decision->reason));
      });
}

nb::dict plan_ranges(const SharedPlan& shared) {
  nb::dict result;
  for (const auto& [name, range] : shared.plan->ranges) result[to_str(name)] = nb::make_tuple(range.low, range.high);
  return result;
}

void bind_plan(nb::module_& module) {
  bind_site(module);
  bind_quantizer(module);
  bind_decision(module);
  using V = const SharedPlan&;
  nb::class_<SharedPlan>(module, "Plan", "Everything that turns a float model into its quantized form.")
      .def_prop_ro("target", [](V self) { return to_str(self.plan->target); })
      .def_prop_ro("decisions", [](V self) { return views_of(self.plan, self.plan->decisions); })
      .def_prop_ro("sites", [](V self) { return views_of(self.plan, self.plan->sites); })
      .def_prop_ro("quantizers", [](V self) { return views_of(self.plan, self.plan->quantizers); })
      .def_prop_ro("ranges", plan_ranges)
      .def(
          "quantizer_at",
          [](V self, const nb::str& name) { return view_of(self.plan, self.plan->quantizer_at(to_string(name))); },
          nb::arg("name"), "The quantizer that serves a tensor, or a node's output. None if there is none.")
      .def(
          "decision_of",
          [](V self, const nb::str& node) { return view_of(self.plan, self.plan->decision_of(to_string(node))); },
          nb::arg("node"), "None if there is no such node.")
      .def("__repr__", [](V self) {
        return nb::str("Plan({!r}, decisions={}, sites={}, quantizers={})")
            .format(to_str(self.plan->target), self.plan->decisions.size(), self.plan->sites.size(),
                    self.plan->quantizers.size());
      });
}

const Binding kPlanBinding("plan", bind_plan);

}  // namespace
}  // namespace octile::python
