#include "octile/quantize.h"

#include "binding.h"
#include "call.h"
#include "convert.h"
#include "octile/html.h"
#include "plan.h"

namespace octile::python {
namespace {

template <typename Summary>
nb::tuple text_and_json(const Summary& summary) {
  return nb::make_tuple(to_message(to_text(summary)), to_message(to_json(summary)));
}

Result run_quantize(nb::handle model, nb::handle data, nb::handle options, nb::handle observer) {
  const Call call(observer);
  const ModelSource source = to_model(model);
  const Data samples = call.data(data);
  const Options settings = call.options(options);
  return call.run([&](const Control& control) { return quantize(source, samples, settings, control); });
}

nb::tuple run_dry(nb::handle model, nb::handle options, nb::handle observer) {
  const Call call(observer);
  const ModelSource source = to_model(model);
  const Options settings = call.options(options);
  return text_and_json(call.run([&](const Control& control) { return dry_run(source, settings, control); }));
}

void save(const Result& result, nb::handle path, nb::handle observer) {
  const std::filesystem::path file = to_path(path);
  Call(observer).run([&](const Control& control) { result.save(file, control); });
}

nb::bytes to_bytes(const Result& result) {
  const std::string bytes = Call(nb::none()).run([&](const Control&) { return result.bytes(); });
  return nb::bytes(bytes.data(), bytes.size());
}

nb::str html(const Result& result, nb::handle observer, std::size_t samples) {
  return to_str(Call(observer).run([&](const Control& control) { return to_html(result, control, samples); }));
}

SharedPlan plan_of(const Result& result) {
  const auto owner = std::make_shared<const Result>(result);
  return {std::shared_ptr<const Plan>(owner, &owner->plan())};
}

void bind_quantize(nb::module_& module) {
  nb::class_<Result>(module, "Result")
      .def("report", [](const Result& result) { return text_and_json(result.report()); })
      .def("plan", plan_of)
      .def("save", save)
      .def("html", html)
      .def("is_float_model", [](const Result& result,
                                nb::handle path) { return result.files().role_of(to_path(path)) == RunFiles::kModel; })
      .def("check_not_input", [](const Result& result, nb::handle what,
                                 nb::handle path) { result.files().check_not_input(to_string(what), to_path(path)); })
      .def("to_bytes", to_bytes);
  module.def("quantize", run_quantize, nb::arg("model"), nb::arg("data").none(), nb::arg("options"),
             nb::arg("observer"));
  module.def("dry_run", run_dry);
}

const Binding kQuantizeBinding("quantize", bind_quantize);

}  // namespace
}  // namespace octile::python
