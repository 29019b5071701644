#include "binding.h"
#include "call.h"
#include "convert.h"
#include "octile/declared_inputs.h"

namespace octile::python {
namespace {

TokenFeeder feeder_for(nb::handle model, nb::handle given) {
  const ModelSource source = to_model(model);
  std::vector<std::string> names;
  for (const nb::handle name : given) names.push_back(to_string(name));
  return Call(nb::none()).run([&](const Control& control) { return TokenFeeder(source, names, control); });
}

nb::list feed_of(const TokenFeeder& feeder, nb::handle tokens) {
  std::vector<std::int64_t> ids;
  for (const nb::handle id : tokens) ids.push_back(nb::cast<std::int64_t>(id));
  return to_list(feeder.feed(ids), [](const auto& entry) {
    const Tensor& tensor = entry.second;
    return nb::make_tuple(to_str(entry.first), to_str(name_of(tensor.type())),
                          to_list(tensor.shape(), [](std::int64_t size) { return size; }),
                          nb::bytes(tensor.bytes().data(), tensor.bytes().size()));
  });
}

void bind_text(nb::module_& module) {
  nb::class_<TokenFeeder>(module, "TokenFeeder")
      .def("name", [](const TokenFeeder& feeder) { return to_str(feeder.name()); })
      .def("fixed_length", [](const TokenFeeder& feeder) { return feeder.fixed_length().value_or(0); })
      .def("feed", feed_of);
  module.def("feeder_for", feeder_for);
}

const Binding kTextBinding("text", bind_text);

}  // namespace
}  // namespace octile::python
