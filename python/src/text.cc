#include "binding.h"
#include "call.h"
#include "convert.h"
#include "octile/declared_inputs.h"

namespace octile::python {
namespace {

nb::object to_size(const DeclaredInput::Size& size) {
  if (const auto* symbol = std::get_if<std::string>(&size)) return to_str(*symbol);
  return nb::int_(std::get<std::int64_t>(size));
}

nb::list declared_inputs_of(nb::handle model) {
  const Call call{nb::none()};
  const ModelSource source = to_model(model);
  const auto inputs = call.run([&](const Control& control) { return declared_inputs(source, control); });
  return to_list(inputs, [](const DeclaredInput& input) {
    const nb::object shape = input.shape ? nb::object(to_list(*input.shape, to_size)) : nb::none();
    return nb::make_tuple(to_str(input.name), to_str(name_of(input.type)), shape);
  });
}

void bind_text(nb::module_& module) { module.def("declared_inputs", declared_inputs_of); }

const Binding kTextBinding("text", bind_text);

}  // namespace
}  // namespace octile::python
