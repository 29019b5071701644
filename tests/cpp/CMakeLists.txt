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
  target_include_directories(${name}_tests PRIVATE .)
  target_compile_options(${name}_tests PRIVATE -O0)  # tests compile several times faster, and the library does the work
  target_link_libraries(${name}_tests PRIVATE octile_core GTest::gmock GTest::gtest_main)
  add_test(NAME ${name} COMMAND ${name}_tests WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}")
endforeach()
