#include "octile/inspect.h"

#include "binding.h"
#include "call.h"
#include "convert.h"
#include "octile/error.h"
#include "octile/plan_file.h"
#include "plan.h"

namespace octile::python {
namespace {

struct SharedInspection {
  std::shared_ptr<const Inspection> inspection;
};

struct SharedSavedPlan {
  std::shared_ptr<const SavedPlan> saved;
};

SharedInspection run_inspect(nb::handle model, nb::handle at, nb::handle quantizer, nb::handle target) {
  const ModelSource source = to_model(model);
  InspectOptions options{.at = to_string(at), .target = to_string(target)};
  if (!quantizer.is_none()) options.quantizer = nb::cast<std::size_t>(quantizer);
  return {Call(nb::none()).run([&](const Control& control) {
    return std::make_shared<const Inspection>(inspect(source, options, control));
  })};
}

nb::list findings_of(const SharedInspection& self, std::vector<Finding> RuleCheck::*which) {
  if (!self.inspection->rules) return {};
  return to_list((*self.inspection->rules).*which, [](const Finding& finding) {
    return nb::make_tuple(to_str(finding.rule), to_str(finding.node), to_message(finding.message));
  });
}

nb::object run_draw(nb::handle model, nb::handle path, bool dot, nb::handle around, nb::handle depth) {
  const ModelSource source = to_model(model);
  DrawOptions options{.around = to_string(around)};
  if (!depth.is_none()) options.depth = nb::cast<int>(depth);
  const Call call{nb::none()};
  if (path.is_none()) {
    const DrawingFormat format = dot ? DrawingFormat::dot : DrawingFormat::svg;
    return to_message(call.run([&](const Control& control) { return draw(source, format, options, control); }));
  }
  const std::filesystem::path file = to_path(path);
  call.run([&](const Control& control) { draw(source, file, options, control); });
  return nb::none();
}

void run_save(const Result& result, nb::handle path) {
  const std::filesystem::path file = to_path(path);
  Call(nb::none()).run([&](const Control&) { save_plan(result, file); });
}

SharedSavedPlan run_load(nb::handle path) {
  const std::filesystem::path file = to_path(path);
  return {Call(nb::none()).run([&](const Control&) { return std::make_shared<const SavedPlan>(load_plan(file)); })};
}

nb::dict precisions_of(const SharedSavedPlan& self) {
  nb::dict result;
  for (const auto& [node, precision] : self.saved->precisions) result[to_str(node)] = to_str(name_of(precision));
  return result;
}

nb::dict ranges_of(const SharedSavedPlan& self) {
  nb::dict result;
  for (const auto& [name, range] : self.saved->ranges) result[to_str(name)] = nb::make_tuple(range.low, range.high);
  return result;
}

Precision precision_of(const std::string& node, const std::string& word) {
  for (int i = 0; i <= static_cast<int>(Precision::int16); ++i) {
    if (name_of(static_cast<Precision>(i)) == word) return static_cast<Precision>(i);
  }
  throw Error(ErrorKind::input, "'" + word + "' is no precision for '" + node + "'; use one such as 'float' or 'int8'");
}

Result run_apply(nb::handle model, const SharedSavedPlan& shared, const nb::dict& precisions, const nb::dict& ranges,
                 nb::handle data, nb::handle options, nb::handle observer) {
  SavedPlan plan{.plan = shared.saved->plan,
                 .options = shared.saved->options,
                 .target_file = shared.saved->target_file,
                 .files = shared.saved->files};
  for (const auto& [node, word] : precisions)
    plan.precisions[to_string(node)] = precision_of(to_string(node), to_string(word));
  for (const auto& [name, ends] : ranges)
    plan.ranges[to_string(name)] = {nb::cast<float>(ends[0]), nb::cast<float>(ends[1])};
  const Call call(observer);
  const ModelSource source = to_model(model);
  const Data samples = call.data(data);
  const Options settings = call.options(options);
  return call.run([&](const Control& control) { return apply(source, plan, samples, settings, control); });
}

void bind_inspect(nb::module_& module) {
  using V = const SharedInspection&;
  const auto indices = [](const std::vector<std::size_t>& all) { return to_list(all, std::identity()); };
  nb::class_<SharedInspection>(module, "Inspection")
      .def("plan",
           [](V self) {
             return SharedPlan{{self.inspection, &self.inspection->plan}};
           })
      .def("quantizers", [=](V self) { return indices(self.inspection->quantizers); })
      .def("decisions", [=](V self) { return indices(self.inspection->decisions); })
      .def("violations", [](V self) { return findings_of(self, &RuleCheck::violations); })
      .def("unfused", [](V self) { return findings_of(self, &RuleCheck::unfused); })
      .def("text", [](V self) { return to_message(to_text(*self.inspection)); })
      .def("json", [](V self) { return to_message(to_json(*self.inspection)); });
  nb::class_<SharedSavedPlan>(module, "SavedPlan")
      .def("plan",
           [](const SharedSavedPlan& self) {
             return SharedPlan{{self.saved, &self.saved->plan}};
           })
      .def("precisions", precisions_of)
      .def("ranges", ranges_of);
  module.def("inspect", run_inspect, nb::arg("model"), nb::arg("at"), nb::arg("quantizer").none(), nb::arg("target"));
  module.def("draw", run_draw, nb::arg("model"), nb::arg("path").none(), nb::arg("dot"), nb::arg("around"),
             nb::arg("depth").none());
  module.def("save_plan", run_save);
  module.def("load_plan", run_load);
  module.def("apply", run_apply, nb::arg("model"), nb::arg("plan"), nb::arg("precisions"), nb::arg("ranges"),
             nb::arg("data").none(), nb::arg("options"), nb::arg("observer"));
}

const Binding kInspectBinding("inspect", bind_inspect);

}  // namespace
}  // namespace octile::python
