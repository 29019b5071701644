cmake_minimum_required(VERSION 3.25)
project(octile VERSION 0.1.0 LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

option(OCTILE_TESTS "Build the tests" OFF)
option(OCTILE_PYTHON "Build the Python module" OFF)
option(OCTILE_BENCHMARKS "Build the micro-benchmarks" OFF)

include(cmake/dependencies.cmake)
include(cmake/embed.cmake)

add_compile_options(-Wall -Wextra -Wno-missing-field-initializers)

file(GLOB_RECURSE octile_sources CONFIGURE_DEPENDS src/*.cc)
file(GLOB_RECURSE octile_resources CONFIGURE_DEPENDS src/*.json src/*.html src/*.css src/*.js src/*.py)
octile_embed(octile_sources ${octile_resources})

# Tests link this archive, since the shared library hides everything but the public interface.
add_library(octile_core STATIC ${octile_sources})
target_include_directories(octile_core PUBLIC include src)
target_include_directories(octile_core SYSTEM PUBLIC "${OCTILE_DEPS_PREFIX}/include" "${OCTILE_ORT_INCLUDE}")
target_compile_definitions(octile_core PRIVATE OCTILE_BUILDING OCTILE_VERSION="${PROJECT_VERSION}")
target_link_libraries(octile_core PUBLIC ONNX::onnx protobuf::libprotobuf re2::re2 hwy::hwy JPEG::JPEG PNG::PNG
  "${OCTILE_WEBP_LIBRARY}" ZLIB::ZLIB fmt::fmt nlohmann_json::nlohmann_json Eigen3::Eigen Threads::Threads
  ${CMAKE_DL_LIBS})

add_library(octile SHARED "${PROJECT_BINARY_DIR}/generated/empty.cc")
file(CONFIGURE OUTPUT "${PROJECT_BINARY_DIR}/generated/empty.cc" CONTENT "")
target_include_directories(octile PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_link_libraries(octile PRIVATE $<LINK_LIBRARY:WHOLE_ARCHIVE,octile_core>)

add_subdirectory(cli)
if(OCTILE_PYTHON)
  add_subdirectory(python)
endif()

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
