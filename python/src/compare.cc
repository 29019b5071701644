#include "octile/compare.h"

#include "binding.h"
#include "call.h"
#include "convert.h"
#include "octile/html.h"

namespace octile::python {
namespace {

struct Compared : Comparison {
  SharedFiles read;
};

Compared run_compare(nb::handle float_model, nb::handle quantized_model, nb::handle data, nb::handle options,
                     nb::handle observer) {
  const Call call(observer);
  const ModelSource floats = to_model(float_model);
  const ModelSource quantized = to_model(quantized_model);
  const Data samples = call.data(data);
  const Options settings = call.options(options);
  return {call.run([&](const Control& control) { return compare(floats, quantized, samples, settings, control); }),
          call.files()};
}

nb::tuple summary(const Compared& comparison) {
  return nb::make_tuple(to_message(to_text(comparison)), to_message(to_json(comparison)));
}

nb::str comparison_html(const Compared& comparison, std::size_t samples) {
  return to_str(Call(nb::none()).run([&](const Control&) { return to_html(comparison, samples); }));
}

void bind_compare(nb::module_& module) {
  nb::class_<Compared>(module, "Comparison")
      .def("summary", summary)
      .def("html", comparison_html)
      .def("check_not_input", [](const Compared& self, nb::handle what, nb::handle path) {
        self.read.files->check_not_input(to_string(what), to_path(path));
      });
  module.attr("MOST_SAMPLES") = kMostHtmlSamples;
  module.def("check_html", [](nb::handle path) { check_side_output("the report", to_path(path)); });
  module.def("save_html", [](nb::handle page, nb::handle path) { save_html(to_string(page), to_path(path)); });
  module.def("compare", run_compare, nb::arg("float_model"), nb::arg("quantized_model"), nb::arg("data").none(),
             nb::arg("options"), nb::arg("observer"));
}

const Binding kCompareBinding("compare", bind_compare);

}  // namespace
}  // namespace octile::python
