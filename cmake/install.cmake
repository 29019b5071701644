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

if(NOT APPLE)
  find_package(Python 3.10 REQUIRED COMPONENTS Interpreter)
  install(CODE "
    set(library [[$<TARGET_FILE:octile>]])
    set(dependencies [[${OCTILE_DEPS_ROOT}]])
    set(python [[${Python_EXECUTABLE}]])
    set(compiler [[${CMAKE_CXX_COMPILER}]])")
  install(SCRIPT cmake/bundle.cmake)
endif()
