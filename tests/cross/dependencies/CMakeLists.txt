# Completes a prefix of another platform's C libraries, so that octile's own build takes it. conda-forge's C++ libraries
# suit only its own compilers, so these are built here, unoptimised: none of them holds a hot loop.
cmake_minimum_required(VERSION 3.25)
project(octile_cross_dependencies LANGUAGES C CXX)

set(SOURCES "" CACHE PATH "The folder with the sources of onnx, protobuf, highway and giflib")
set(TARGET_PREFIX "" CACHE PATH "The prefix to complete")
set(CMAKE_INSTALL_PREFIX "${TARGET_PREFIX}")
if(WIN32)
  string(APPEND CMAKE_INSTALL_PREFIX /Library)
  add_compile_options(-Wa,-mbig-obj)
endif()
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
add_compile_options(-w)
include(CMakePackageConfigHelpers)

# Libraries that are headers alone come from this machine's prefix.
include(../../../cmake/prefix.cmake)
set(headers "${OCTILE_DEPS_PREFIX}/include")
install(DIRECTORY "${headers}/fmt" "${headers}/hwy" "${headers}/nlohmann" "${headers}/onnxruntime" "${headers}/utf8"
  TYPE INCLUDE)
install(FILES "${headers}/xxhash.h" TYPE INCLUDE)

# Lets find_package(PACKAGE) define PREFIX::TARGET.
function(install_package package prefix target)
  install(TARGETS ${target} EXPORT ${package})
  install(EXPORT ${package} NAMESPACE ${prefix}:: FILE ${package}Config.cmake DESTINATION lib/cmake/${package})
endfunction()

add_library(nlohmann_json INTERFACE)
install_package(nlohmann_json nlohmann_json nlohmann_json)

add_library(fmt INTERFACE)
target_compile_definitions(fmt INTERFACE FMT_HEADER_ONLY)
install_package(fmt fmt fmt)

include(../highway.cmake)
add_library(hwy STATIC ${highway})
target_include_directories(hwy PRIVATE "${PROJECT_BINARY_DIR}/include")
install_package(hwy hwy hwy)

set(giflib dgif_lib.c gif_err.c gifalloc.c openbsd-reallocarray.c)
list(TRANSFORM giflib PREPEND "${SOURCES}/giflib/")
add_library(gif STATIC ${giflib})
install(TARGETS gif)
install(FILES "${SOURCES}/giflib/gif_lib.h" TYPE INCLUDE)

# ONNX's messages need only protobuf's lite runtime.
set(protobuf_BUILD_TESTS OFF CACHE BOOL "")
set(protobuf_WITH_ZLIB OFF CACHE BOOL "")
add_subdirectory("${SOURCES}/protobuf" protobuf EXCLUDE_FROM_ALL)
set_target_properties(libprotobuf-lite PROPERTIES EXPORT_NAME libprotobuf INTERFACE_INCLUDE_DIRECTORIES "")
install_package(Protobuf protobuf libprotobuf-lite)
install(DIRECTORY "${SOURCES}/protobuf/src/google" TYPE INCLUDE FILES_MATCHING PATTERN *.h PATTERN *.inc)

set(protos onnx/onnx-ml onnx/onnx-operators-ml onnx/onnx-data)
list(TRANSFORM protos APPEND .pb.cc OUTPUT_VARIABLE messages)
list(TRANSFORM protos APPEND .proto)
find_program(PROTOC protoc REQUIRED)
add_custom_command(OUTPUT ${messages} COMMAND "${PROTOC}" "--cpp_out=${PROJECT_BINARY_DIR}" ${protos}
  WORKING_DIRECTORY "${SOURCES}/onnx")
file(GLOB_RECURSE onnx_sources "${SOURCES}/onnx/onnx/*.cc")
list(FILTER onnx_sources EXCLUDE REGEX "/onnx/(test/|cpp2py_export)")
add_library(onnx STATIC ${onnx_sources} ${messages})
target_include_directories(onnx PRIVATE "${SOURCES}/onnx" "${PROJECT_BINARY_DIR}" "${SOURCES}/protobuf/src")
add_dependencies(onnx libprotobuf-lite)
target_compile_definitions(onnx PUBLIC ONNX_NAMESPACE=onnx ONNX_ML=1 ONNX_USE_LITE_PROTO=1)
# ONNX writes this name with a capital, which matters only here.
file(CONFIGURE OUTPUT Windows.h CONTENT "#include <windows.h>\n")
install_package(ONNX ONNX onnx)
install(DIRECTORY "${SOURCES}/onnx/onnx" "${PROJECT_BINARY_DIR}/onnx" TYPE INCLUDE FILES_MATCHING PATTERN *.h)
file(STRINGS "${SOURCES}/onnx/VERSION_NUMBER" version)
write_basic_package_version_file(ONNXConfigVersion.cmake VERSION ${version} COMPATIBILITY AnyNewerVersion)
install(FILES "${PROJECT_BINARY_DIR}/ONNXConfigVersion.cmake" DESTINATION lib/cmake/ONNX)
