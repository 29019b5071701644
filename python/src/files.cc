// The record of a call's files, for the Python objects that are saved later.

#include "files.h"

#include "binding.h"

namespace octile::python {
namespace {

void bind_files(nb::module_& module) {
  nb::class_<SharedFiles>(module, "RunFiles")
      .def(nb::init<>())
      // A copy in another process knows no files.
      .def("__reduce__", [](nb::handle self) { return nb::make_tuple(self.type(), nb::tuple()); });
}

const Binding kFilesBinding("files", bind_files);

}  // namespace
}  // namespace octile::python
