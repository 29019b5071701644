#include "octile/evaluate.h"

#include "binding.h"
#include "call.h"
#include "convert.h"
#include "octile/error.h"

namespace octile::python {
namespace {

nb::tuple run_evaluate(nb::handle float_model, nb::handle results, nb::handle data, nb::handle options,
                       nb::handle observer) {
  const Call call(observer);
  const ModelSource floats = to_model(float_model);
  std::vector<ModelSource> models;
  for (const nb::handle result : results) models.push_back(to_model(result));
  const Data samples = call.data(data);
  const Options settings = call.options(options);
  const Evaluation evaluation =
      call.run([&](const Control& control) { return evaluate(floats, models, samples, settings, control); });
  if (!evaluation.shortfall.empty()) throw Error(ErrorKind::limit, evaluation.shortfall);
  return nb::make_tuple(to_message(to_text(evaluation)), to_message(to_json(evaluation)));
}

void bind_evaluate(nb::module_& module) {
  module.def("evaluate", run_evaluate, nb::arg("float_model"), nb::arg("results"), nb::arg("data").none(),
             nb::arg("options"), nb::arg("observer"));
}

const Binding kEvaluateBinding("evaluate", bind_evaluate);

}  // namespace
}  // namespace octile::python
