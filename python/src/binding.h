#pragma once

#include <nanobind/nanobind.h>

namespace octile::python {

namespace nb = nanobind;

/// A constant of this type adds the submodule octile._core.NAME, whose types go in python/octile/_core/NAME.pyi.
struct Binding {
  Binding(const char* name, void (*bind)(nb::module_& module)) noexcept;
};

}  // namespace octile::python
