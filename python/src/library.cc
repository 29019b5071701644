// What the package asks of the library as a whole.

#include "binding.h"
#include "call.h"
#include "convert.h"
#include "octile/quantize.h"
#include "octile/signature.h"

namespace octile::python {
namespace {

nb::dict describe(const OptionInfo& option) {
  nb::list commands;
  for (unsigned bit = 0; option.commands >> bit != 0; ++bit) {
    const auto command = static_cast<Command>(bit);
    if (option.applies_to(command)) commands.append(to_str(name_of(command)));
  }
  nb::dict result;
  result["name"] = to_str(option.name);
  result["flag"] = to_str(option.flag);
  result["group"] = to_str(option.group);
  result["syntax"] = to_str(option.syntax);
  result["repeats"] = option.kind == OptionKind::list;
  result["choices"] = to_list(option.choices, to_str);
  result["default"] = to_str(option.default_value);
  result["help"] = to_str(option.help);
  result["commands"] = commands;
  return result;
}

nb::list inputs_of(nb::handle model, nb::handle options) {
  const Call call{nb::none()};
  const ModelSource source = to_model(model);
  const Options settings = call.options(options);
  const auto inputs = call.run([&](const Control& control) { return inputs_to_feed(source, settings, control); });
  return to_list(inputs, [](const ModelInput& input) {
    return nb::make_tuple(to_str(input.name), input.rank ? nb::cast(*input.rank) : nb::none());
  });
}

void bind_library(nb::module_& module) {
  module.def("version", [] { return to_str(version()); });
  module.def("set_runtime_folder",
             [](nb::handle runtime, nb::handle folder) { set_runtime_folder(to_string(runtime), to_path(folder)); });
  module.def("option_table", [] { return to_list(option_table(), describe); });
  module.def("inputs_to_feed", inputs_of);
}

const Binding kLibraryBinding("library", bind_library);

}  // namespace
}  // namespace octile::python
