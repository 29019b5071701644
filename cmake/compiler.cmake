# Settings for everything that is compiled.

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 12)
  message(FATAL_ERROR "octile needs GCC 12 or later, and this is ${CMAKE_CXX_COMPILER_VERSION}. Set CXX to a newer one.")
endif()
if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES AND NOT CMAKE_CXX_FLAGS MATCHES "-O")
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

if(MSVC)
  add_compile_options(/W3 /utf-8 /bigobj /Zc:__cplusplus /Zc:preprocessor)
  add_compile_definitions(NOMINMAX _CRT_SECURE_NO_WARNINGS)
else()
  add_compile_options(-Wall -Wextra -Wno-missing-field-initializers)
  # The hot loops are vectorised by hand, so -O3 would mostly lengthen the build.
  string(REPLACE -O3 -O2 CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")
endif()
if(MINGW)
  add_compile_options(-Wa,-mbig-obj)
endif()
if(APPLE)
  # Apple's libc++ keeps std::jthread and std::stop_token behind this flag.
  add_compile_options(-fexperimental-library)
  add_link_options(-fexperimental-library LINKER:-dead_strip_dylibs)
elseif(NOT WIN32)
  add_link_options(LINKER:--as-needed)  # each library that is loaded adds to the command's start-up time
endif()

set(OCTILE_SANITIZER_FLAGS -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all
  -fno-omit-frame-pointer)
if(OCTILE_SANITIZE)
  add_compile_options(${OCTILE_SANITIZER_FLAGS})
  add_link_options(${OCTILE_SANITIZER_FLAGS})
endif()

# With paths made relative, every checkout and every pip build shares one cache.
find_program(OCTILE_CCACHE ccache)
if(OCTILE_CCACHE AND NOT DEFINED CMAKE_CXX_COMPILER_LAUNCHER AND NOT MSVC)
  set(CMAKE_CXX_COMPILER_LAUNCHER env "CCACHE_BASEDIR=${PROJECT_SOURCE_DIR}" CCACHE_NOHASHDIR=1 "${OCTILE_CCACHE}")
endif()
