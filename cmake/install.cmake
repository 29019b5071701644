# One layout serves `cmake --install` and the wheel, where the prefix is the package's folder:
#   bin/octile   lib/liboctile.so   lib/octile-deps/   lib/cmake/octile/   include/octile/   _core.*.so

include(CMakePackageConfigHelpers)

if(APPLE)
  set(origin "@loader_path")
  # The dependencies stay in their prefix until delocate copies them into a wheel.
  set_target_properties(octile PROPERTIES INSTALL_RPATH "${OCTILE_DEPS_ROOT}/lib")
else()
  set(origin "$ORIGIN")
endif()

install(TARGETS octile EXPORT octile LIBRARY DESTINATION lib ARCHIVE DESTINATION lib RUNTIME DESTINATION bin
  INCLUDES DESTINATION include)
install(DIRECTORY include/octile DESTINATION include)
install(EXPORT octile NAMESPACE octile:: FILE octile-config.cmake DESTINATION lib/cmake/octile)
write_basic_package_version_file(octile-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES "${PROJECT_BINARY_DIR}/octile-config-version.cmake" DESTINATION lib/cmake/octile)
if(EXISTS "${OCTILE_DEPS_PREFIX}/licenses")
  install(DIRECTORY "${OCTILE_DEPS_PREFIX}/licenses" DESTINATION share/octile)
endif()

if(TARGET octile_cli)
  set_target_properties(octile_cli PROPERTIES INSTALL_RPATH "${origin}/../lib")
  install(TARGETS octile_cli RUNTIME DESTINATION bin)
endif()
if(SKBUILD AND TARGET _core)
  set_target_properties(_core PROPERTIES INSTALL_RPATH "${origin}/lib")
  install(TARGETS _core LIBRARY DESTINATION .)
endif()

if(WIN32)
  set(dll_folders "${OCTILE_DEPS_ROOT}/bin" ${CMAKE_CXX_IMPLICIT_LINK_DIRECTORIES})  # the latter for MinGW's runtime
  install(CODE "
    set(library [[$<TARGET_FILE:octile>]])
    set(dll_folders [[${dll_folders}]])
    set(objdump [[$<$<BOOL:${MINGW}>:${CMAKE_OBJDUMP}>]])")
  install(SCRIPT cmake/bundle_dlls.cmake)
elseif(NOT APPLE)
  find_package(Python 3.10 REQUIRED COMPONENTS Interpreter)
  # Once libstdc++ has a private name, the command and the module must call it by that name too.
  set(sharing_libstdcxx "")
  if(OCTILE_BUNDLE_LIBSTDCXX)
    cmake_path(GET CMAKE_CXX_COMPILER PARENT_PATH compiler_folder)
    install(DIRECTORY "${compiler_folder}/../share/licenses/libstdc++" DESTINATION share/octile/licenses OPTIONAL)
    set(sharing_libstdcxx "--private-runtime [[$<TARGET_FILE:octile_cli>=bin]]")
    if(SKBUILD AND TARGET _core)
      string(APPEND sharing_libstdcxx " [[$<TARGET_FILE:_core>=.]]")
    endif()
  endif()
  install(CODE "
    execute_process(COMMAND [[${Python_EXECUTABLE}]] [[${CMAKE_CURRENT_LIST_DIR}/bundle.py]] [[$<TARGET_FILE:octile>]]
      [[${OCTILE_DEPS_ROOT}/lib]] \"\$ENV{DESTDIR}\${CMAKE_INSTALL_PREFIX}\" [[${CMAKE_CXX_COMPILER}]]
      ${sharing_libstdcxx} COMMAND_ERROR_IS_FATAL ANY)")
endif()
