# Run at install time: copies in the DLLs that octile needs. Windows has no search path inside a library, so they go
# beside the command.

if(POLICY CMP0207)
  cmake_policy(SET CMP0207 NEW)
endif()
if(objdump)
  set(CMAKE_GET_RUNTIME_DEPENDENCIES_PLATFORM windows+pe)
  set(CMAKE_GET_RUNTIME_DEPENDENCIES_TOOL objdump)
  set(CMAKE_GET_RUNTIME_DEPENDENCIES_COMMAND "${objdump}")
endif()

# The system's own are named, because a build on another system cannot find them.
file(GET_RUNTIME_DEPENDENCIES LIBRARIES "${library}" DIRECTORIES ${dll_folders} RESOLVED_DEPENDENCIES_VAR needed
  PRE_EXCLUDE_REGEXES "^(api|ext)-ms-" "^(advapi32|kernel32|msvcrt|user32)\\.dll$" POST_EXCLUDE_REGEXES "[Ss]ystem32")
file(INSTALL ${needed} DESTINATION "${CMAKE_INSTALL_PREFIX}/bin")
