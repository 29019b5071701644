# Compiles files under src/ into the library, where base/resources.h finds them by their path from there.

if(CMAKE_SCRIPT_MODE_FILE)
  set(arrays "")
  set(entries "")
  set(index 0)
  foreach(file IN LISTS files)
    file(READ "${file}" hex HEX)
    string(REGEX REPLACE "(..)" "\\\\x\\1" escaped "${hex}")
    cmake_path(RELATIVE_PATH file BASE_DIRECTORY "${root}" OUTPUT_VARIABLE name)
    string(APPEND arrays "constexpr char k${index}[] = \"${escaped}\";\n")
    string(APPEND entries "{\"${name}\", {k${index}, sizeof k${index} - 1}},\n")
    math(EXPR index "${index} + 1")
  endforeach()
  file(WRITE "${output}" "#include \"base/resources.h\"\nnamespace octile {\n${arrays}"
    "const Resources& resources() {\nstatic const Resources all = {\n${entries}};\nreturn all;\n}\n}\n")
  return()
endif()

function(octile_embed sources)
  set(output "${PROJECT_BINARY_DIR}/generated/resources.cc")
  add_custom_command(OUTPUT "${output}"
    COMMAND "${CMAKE_COMMAND}" "-Dfiles=${ARGN}" "-Droot=${PROJECT_SOURCE_DIR}/src" "-Doutput=${output}"
      -P "${CMAKE_CURRENT_FUNCTION_LIST_FILE}"
    DEPENDS ${ARGN} "${CMAKE_CURRENT_FUNCTION_LIST_FILE}" COMMENT "Embedding resources" VERBATIM)
  set(${sources} ${${sources}} "${output}" PARENT_SCOPE)
endfunction()
