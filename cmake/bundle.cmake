# Run at install time: copies in the shared libraries that octile needs, so that the result stands alone.

if(POLICY CMP0207)
  cmake_policy(SET CMP0207 NEW)
endif()
set(destination "$ENV{DESTDIR}${CMAKE_INSTALL_PREFIX}")

if(WIN32)
  # Windows has no search path inside a library, so they go beside the command.
  file(GET_RUNTIME_DEPENDENCIES LIBRARIES "${library}" DIRECTORIES "${dependencies}/bin" RESOLVED_DEPENDENCIES_VAR needed
    PRE_EXCLUDE_REGEXES "^api-ms-" "^ext-ms-" POST_EXCLUDE_REGEXES "[Ss]ystem32")
  file(INSTALL ${needed} DESTINATION "${CMAKE_INSTALL_PREFIX}/bin")
else()
  execute_process(COMMAND "${python}" "${CMAKE_CURRENT_LIST_DIR}/bundle.py" "${library}" "${dependencies}/lib"
    "${destination}/lib" "${compiler}" COMMAND_ERROR_IS_FATAL ANY)
endif()
