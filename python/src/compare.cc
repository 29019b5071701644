#include "octile/compare.h"

#include "binding.h"
#include "call.h"
#include "convert.h"

namespace octile::python {
namespace {

Comparison run_compare(nb::handle float_model, nb::handle quantized_model, nb::handle data, nb::handle options,
                       nb::handle observer) {
  const Call call(observer);
  const ModelSource floats = to_model(float_model);
  const ModelSource quantized = to_model(quantized_model);
  const Data samples = call.data(data);
  const Options settings = call.options(options);
  return call.run([&](const Control& control) { return compare(floats, quantized, samples, settings, control); });
}

nb::tuple summary(const Comparison& comparison) {
  return nb::make_tuple(to_message(to_text(comparison)), to_message(to_json(comparison)));
}

void bind(nb::module_& module) {
  nb::class_<Comparison>(module, "Comparison").def("summary", summary);
  module.def("compare", run_compare, nb::arg("float_model"), nb::arg("quantized_model"), nb::arg("data").none(),
             nb::arg("options"), nb::arg("observer"));
}

const Binding kBinding("compare", bind);

}  // namespace
}  // namespace octile::python
