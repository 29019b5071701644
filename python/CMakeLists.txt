# The native half of the Python package. Each file of src/ but the shared ones registers one submodule of octile._core.
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
execute_process(COMMAND "${Python_EXECUTABLE}" -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

file(GLOB binding_sources CONFIGURE_DEPENDS src/*.cc)
# A wheel for the stable ABI takes nanobind's own code from the package nanobind-backend, and so serves every Python.
# Other builds link that code in, since the package suits only each platform's usual compiler.
if(SKBUILD_SABI_COMPONENT)
  set(backend BACKEND_MODULE nanobind_backend)
else()
  set(backend NB_STATIC)
endif()
nanobind_add_module(_core ${backend} NB_SUPPRESS_WARNINGS NB_DOMAIN octile ${binding_sources})
octile_unity(_core)
target_link_libraries(_core PRIVATE octile Threads::Threads)

if(NOT SKBUILD)
  # With this folder on PYTHONPATH, Python runs the source tree's files on the module that was just built.
  set(package "${CMAKE_CURRENT_BINARY_DIR}/octile")
  set_target_properties(_core PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${package}")
  file(CONFIGURE OUTPUT "${package}/__init__.py" @ONLY CONTENT [[
__path__.insert(0, r"@CMAKE_CURRENT_SOURCE_DIR@/octile")
__file__ = __path__[0] + "/__init__.py"
with open(__file__, "rb") as _source:
    exec(compile(_source.read(), __file__, "exec"))
]])
  file(CREATE_LINK "${CMAKE_CURRENT_SOURCE_DIR}/octile_launcher" "${CMAKE_CURRENT_BINARY_DIR}/octile_launcher"
    RESULT ignored SYMBOLIC)
  file(CREATE_LINK "${PROJECT_BINARY_DIR}/bin" "${package}/bin" RESULT ignored SYMBOLIC)
endif()
