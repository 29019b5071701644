find_package(GTest REQUIRED)

# One program for each folder, named after the folder of src/ that it tests.
file(GLOB folders CONFIGURE_DEPENDS LIST_DIRECTORIES true "${CMAKE_CURRENT_SOURCE_DIR}/*")
foreach(folder IN LISTS folders)
  file(GLOB sources CONFIGURE_DEPENDS "${folder}/*_test.cc")
  if(NOT sources)
    continue()
  endif()
  cmake_path(GET folder FILENAME name)
  add_executable(${name}_tests ${sources})
  octile_unity(${name}_tests)
  target_include_directories(${name}_tests PRIVATE .)
  target_compile_options(${name}_tests PRIVATE -O0)  # tests compile several times faster, and the library does the work
  target_link_libraries(${name}_tests PRIVATE octile_core GTest::gmock GTest::gtest_main)
  add_test(NAME ${name} COMMAND ${name}_tests WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}")
endforeach()

# The parsers' seeded fuzz tests once more, under the sanitizers. Only the parsers are compiled again: the linker takes
# these copies first, and the rest from the ordinary library.
if(LINUX AND NOT OCTILE_SANITIZE)
  set(parsers calibrate/sketch calibrate/statistics_file data/arrays/array_file data/arrays/npy data/arrays/zip
    data/images/bmp data/images/exif data/images/gif data/images/netpbm data/images/tiff
    data/list_file data/values graph/tensor options/config options/values)
  list(TRANSFORM parsers REPLACE ".+" "${PROJECT_SOURCE_DIR}/src/\\0.cc")
  file(GLOB fuzz_tests CONFIGURE_DEPENDS */*mutation_test.cc options/config_test.cc calibrate/statistics*_test.cc)
  add_executable(sanitized_parsers ${parsers} ${fuzz_tests})
  octile_unity(sanitized_parsers)
  target_include_directories(sanitized_parsers PRIVATE .)
  target_compile_options(sanitized_parsers PRIVATE -O0 -g1 -UNDEBUG -D_GLIBCXX_ASSERTIONS ${OCTILE_SANITIZER_FLAGS})
  target_link_options(sanitized_parsers PRIVATE ${OCTILE_SANITIZER_FLAGS} LINKER:--allow-multiple-definition)
  target_link_libraries(sanitized_parsers PRIVATE octile_core GTest::gmock GTest::gtest_main)
  add_test(NAME sanitized_parsers COMMAND sanitized_parsers WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}")
endif()
