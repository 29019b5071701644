cmake_minimum_required(VERSION 3.25)
project(octile VERSION 0.1.0 LANGUAGES CXX)

option(OCTILE_TESTS "Build the tests" OFF)
option(OCTILE_PYTHON "Build the Python module" OFF)
option(OCTILE_BENCHMARKS "Build the micro-benchmarks" OFF)
option(OCTILE_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
option(OCTILE_BUNDLE_LIBSTDCXX "Install private copies of the compiler's libstdc++ and libgcc, for older Linux" OFF)
option(OCTILE_UNITY "Compile several files at a time: quicker from nothing, slower after a small change" ON)

include(cmake/compiler.cmake)
include(cmake/dependencies.cmake)
include(cmake/embed.cmake)
include(cmake/unity.cmake)

file(GLOB_RECURSE octile_sources CONFIGURE_DEPENDS src/*.cc)
file(GLOB_RECURSE octile_resources CONFIGURE_DEPENDS src/*.json src/*.html src/*.css src/*.js src/*.py)
octile_embed(octile_sources ${octile_resources})

# Tests link this archive, since the shared library hides everything but the public interface.
add_library(octile_core STATIC ${octile_sources})
# One gives fmt formatters that its neighbours must not see, and one names OpenVINO's calls as they name ONNX Runtime's.
set_source_files_properties(src/base/text.cc src/backends/openvino/runner.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
octile_unity(octile_core)
target_include_directories(octile_core PUBLIC include src)
target_include_directories(octile_core SYSTEM PUBLIC "${OCTILE_DEPS_ROOT}/include" "${OCTILE_ORT_INCLUDE}")
target_compile_definitions(octile_core PRIVATE OCTILE_BUILDING OCTILE_VERSION="${PROJECT_VERSION}")
target_link_libraries(octile_core PUBLIC ONNX::onnx protobuf::libprotobuf hwy::hwy JPEG::JPEG PNG::PNG
  TIFF::TIFF GIF::GIF "${OCTILE_WEBP_LIBRARY}" "${OCTILE_PCRE2_LIBRARY}" ZLIB::ZLIB fmt::fmt
  nlohmann_json::nlohmann_json Threads::Threads ${CMAKE_DL_LIBS})

add_library(octile SHARED "${PROJECT_BINARY_DIR}/generated/empty.cc")
file(CONFIGURE OUTPUT "${PROJECT_BINARY_DIR}/generated/empty.cc" CONTENT "")
target_include_directories(octile PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_link_libraries(octile PRIVATE $<LINK_LIBRARY:WHOLE_ARCHIVE,octile_core>)
target_compile_features(octile PUBLIC cxx_std_20)
add_library(octile::octile ALIAS octile)
# Windows looks for a DLL beside the command.
set_target_properties(octile PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
if(APPLE)
  target_compile_options(octile INTERFACE -fexperimental-library)
elseif(NOT WIN32)
  target_link_options(octile PRIVATE "LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/exports.map")
endif()

add_subdirectory(cli)
if(OCTILE_PYTHON)
  add_subdirectory(python)
endif()
include(cmake/install.cmake)

if(OCTILE_TESTS)
  enable_testing()
  add_subdirectory(tests/cpp)
endif()
if(OCTILE_BENCHMARKS)
  find_package(benchmark REQUIRED)
  file(GLOB benchmark_sources CONFIGURE_DEPENDS benchmarks/micro/*.cc)
  foreach(source IN LISTS benchmark_sources)
    cmake_path(GET source STEM name)
    add_executable(${name} "${source}")
    target_link_libraries(${name} PRIVATE octile_core benchmark::benchmark_main)
  endforeach()
endif()
