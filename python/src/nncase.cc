// What octile.compat.nncase calls.

#include "octile/nncase.h"

#include "binding.h"
#include "call.h"
#include "convert.h"

namespace octile::python {
namespace {

template <typename Number>
std::vector<Number> to_numbers(nb::handle items) {
  std::vector<Number> numbers;
  for (const nb::handle item : items) numbers.push_back(nb::cast<Number>(item));
  return numbers;
}

Layout to_layout(nb::handle name) { return to_string(name) == "NHWC" ? Layout::nhwc : Layout::nchw; }

/// From a dict with every field, each already of its type.
NncaseOptions to_nncase(nb::handle fields) {
  const nb::handle range = fields["input_range"];
  return {.quant_type = to_string(fields["quant_type"]),
          .w_quant_type = to_string(fields["w_quant_type"]),
          .dump_dir = to_path(fields["dump_dir"]),
          .dump_ir = nb::cast<bool>(fields["dump_ir"]),
          .dump_asm = nb::cast<bool>(fields["dump_asm"]),
          .dump_quant_error = nb::cast<bool>(fields["dump_quant_error"]),
          .input_shape = to_numbers<std::int64_t>(fields["input_shape"]),
          .preprocess = nb::cast<bool>(fields["preprocess"]),
          .input_type = data_type_named(to_string(fields["input_type"])).value_or(DataType::undefined),
          .input_range = {nb::cast<float>(range[0]), nb::cast<float>(range[1])},
          .input_layout = to_layout(fields["input_layout"]),
          .model_layout = to_layout(fields["model_layout"]),
          .swap_rb = nb::cast<bool>(fields["swapRB"]),
          .letterbox_value = nb::cast<float>(fields["letterbox_value"]),
          .mean = to_numbers<float>(fields["mean"]),
          .std = to_numbers<float>(fields["std"])};
}

nb::list kmodel_inputs_of(nb::handle model, nb::handle fields) {
  const ModelSource source = to_model(model);
  const NncaseOptions nncase = to_nncase(fields);
  const auto inputs =
      Call(nb::none()).run([&](const Control& control) { return kmodel_inputs(source, nncase, control); });
  return to_list(inputs, [](const KmodelInput& input) {
    return nb::make_tuple(to_str(input.name), to_str(name_of(input.type)),
                          to_list(input.shape, [](std::int64_t size) { return size; }));
  });
}

Result run_kmodel(nb::handle model, nb::handle data, nb::handle fields, nb::handle options, nb::handle observer) {
  const Call call(observer);
  const ModelSource source = to_model(model);
  const Data samples = call.data(data);
  const NncaseOptions nncase = to_nncase(fields);
  const Options settings = call.options(options);
  return call.run(
      [&](const Control& control) { return quantize_for_nncase(source, samples, nncase, settings, control); });
}

void bind_nncase(nb::module_& module) {
  module.def("kmodel_inputs", kmodel_inputs_of);
  module.def("quantize", run_kmodel);
}

const Binding kNncaseBinding("nncase", bind_nncase);

}  // namespace
}  // namespace octile::python
