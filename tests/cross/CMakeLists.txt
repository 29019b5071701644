# The parts of octile that differ between platforms, without the dependencies that take minutes to cross-build.
# scripts/test-cross drives this.
cmake_minimum_required(VERSION 3.25)
project(octile_cross LANGUAGES CXX)

cmake_path(SET root NORMALIZE "${PROJECT_SOURCE_DIR}/../..")
set(GOOGLETEST_SOURCE /usr/src/googletest CACHE PATH "GoogleTest's sources")
set(SOURCES "" CACHE PATH "The folder that holds highway/, with its sources")
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_EXTENSIONS OFF)
add_link_options(-static)
find_package(Threads REQUIRED)
enable_testing()

# Of the host's prefix, only the headers of fmt and Highway may be seen.
include("${root}/cmake/prefix.cmake")
file(COPY "${OCTILE_DEPS_PREFIX}/include/fmt" DESTINATION include)
include(highway.cmake)

set(gtest "${GOOGLETEST_SOURCE}/googletest")
set(gmock "${GOOGLETEST_SOURCE}/googlemock")
add_library(third_party STATIC "${gtest}/src/gtest-all.cc" "${gtest}/src/gtest_main.cc" "${gmock}/src/gmock-all.cc"
  ${highway})
target_include_directories(third_party PRIVATE "${gtest}" "${gmock}")
target_include_directories(third_party SYSTEM PUBLIC "${gtest}/include" "${gmock}/include" "${PROJECT_BINARY_DIR}/include")
target_compile_definitions(third_party INTERFACE FMT_HEADER_ONLY)
target_link_libraries(third_party PUBLIC Threads::Threads)

# cross_test(NAME SOURCES pattern... TESTS pattern...), with patterns from the repository's root
function(cross_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;TESTS")
  list(TRANSFORM arg_SOURCES PREPEND "${root}/")
  list(TRANSFORM arg_TESTS PREPEND "${root}/")
  file(GLOB sources CONFIGURE_DEPENDS ${arg_SOURCES})
  file(GLOB tests CONFIGURE_DEPENDS ${arg_TESTS})
  if(NOT sources OR NOT tests)
    message(FATAL_ERROR "${name} has no sources or no tests")
  endif()
  set_source_files_properties(${sources} PROPERTIES COMPILE_OPTIONS -O2)
  add_executable(${name}_tests ${sources} ${tests})
  target_include_directories(${name}_tests PRIVATE "${root}/include" "${root}/src" "${root}/tests/cpp")
  target_compile_options(${name}_tests PRIVATE -Wall -Wextra -Wno-missing-field-initializers)
  target_link_libraries(${name}_tests PRIVATE third_party)
  add_test(NAME ${name} COMMAND ${name}_tests)
endfunction()

cross_test(kernels SOURCES src/kernels/*.cc TESTS tests/cpp/kernels/*_test.cc)
if(WIN32)
  cross_test(platform
    SOURCES src/base/platform/*_windows.cc src/base/files.cc src/base/file_watch.cc src/base/run_files.cc
      src/base/scratch.cc src/base/text.cc
    TESTS tests/cpp/base/platform_test.cc tests/cpp/base/files_test.cc tests/cpp/base/run_files_test.cc
      tests/cpp/base/scratch_test.cc tests/cross/windows_test.cc)
  add_executable(child child.cc "${root}/cli/console_windows.cc")
  target_include_directories(child PRIVATE "${root}")
endif()
