# The octile command. Each file of commands/ registers one subcommand.
file(GLOB cli_sources CONFIGURE_DEPENDS *.cc commands/*.cc)
if(WIN32)
  list(FILTER cli_sources EXCLUDE REGEX "_posix\\.cc$")
else()
  list(FILTER cli_sources EXCLUDE REGEX "_windows\\.cc$")
endif()

add_executable(octile_cli ${cli_sources})
octile_unity(octile_cli)
target_include_directories(octile_cli PRIVATE .)
target_link_libraries(octile_cli PRIVATE octile Threads::Threads)
set_target_properties(octile_cli PROPERTIES OUTPUT_NAME octile RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
