#include <filesystem>
#include <new>
#include <utility>
#include <vector>

#include "binding.h"
#include "call.h"
#include "convert.h"
#include "octile/error.h"

namespace octile::python {
namespace {

auto& bindings() {
  static std::vector<std::pair<const char*, void (*)(nb::module_&)>> all;
  return all;
}

void set_error(const char* type, std::string_view message) {
  PyErr_SetObject(nb::module_::import_("octile._errors").attr(type).ptr(), to_message(message).ptr());
}

void translate(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    switch (error.kind()) {
      case ErrorKind::input:
        return set_error("InputError", error.what());
      case ErrorKind::limit:
        return set_error("LimitError", error.what());
      case ErrorKind::interrupted:
        return PyErr_SetNone(PyExc_KeyboardInterrupt);
      case ErrorKind::internal:
        return set_error("OctileError", error.what());
    }
  } catch (const std::bad_alloc&) {
    set_error("LimitError", "out of memory; set max_memory to what the machine can spare");
  } catch (const std::filesystem::filesystem_error& error) {
    set_error("InputError", error.what());
  }
}

}  // namespace

Binding::Binding(const char* name, void (*bind)(nb::module_&)) noexcept { bindings().emplace_back(name, bind); }

}  // namespace octile::python

NB_MODULE(_core, module) {
  // A daemon thread or a traceback may hold a result until the interpreter is gone, and that is no fault.
  nanobind::set_leak_warnings(false);
  nanobind::register_exception_translator(octile::python::translate);
  nanobind::module_::import_("atexit").attr("register")(nanobind::cpp_function(octile::python::end_running_calls));
  for (const auto& [name, bind] : octile::python::bindings()) {
    nanobind::module_ submodule = module.def_submodule(name);
    bind(submodule);
  }
}
