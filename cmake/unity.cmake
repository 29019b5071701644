# Compiles the files of a folder several at a time. Most of a build is spent on the same standard headers and
# templates, so this more than halves it. In return, private names must differ within a folder.

function(octile_unity target)
  if(NOT OCTILE_UNITY)
    return()
  endif()
  set(batch_size 16)  # larger batches save little more, and leave cores idle
  get_target_property(sources ${target} SOURCES)
  foreach(source IN LISTS sources)
    # A folder of src/ is batched together with the folders below it.
    string(REPLACE "${PROJECT_SOURCE_DIR}/src/" "" folder "${source}")
    if(folder STREQUAL source)
      cmake_path(GET source PARENT_PATH folder)
      cmake_path(GET folder FILENAME folder)
    else()
      string(REGEX REPLACE "/.*" "" folder "${folder}")
    endif()
    # Highway includes a kernel's file once for each instruction set, and system headers define macros freely.
    if(folder MATCHES "^(kernels|generated)$" OR source MATCHES "(_windows|_posix)\\.cc$")
      continue()
    endif()
    math(EXPR batch "(${count_${folder}} + 0) / ${batch_size}")
    math(EXPR count_${folder} "${count_${folder}} + 1")
    set_source_files_properties("${source}" PROPERTIES UNITY_GROUP "${folder}_${batch}")
  endforeach()
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
endfunction()
