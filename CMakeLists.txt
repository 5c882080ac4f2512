cmake_minimum_required(VERSION 3.25)
project(tandem VERSION 0.1.0 LANGUAGES C CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
# -O3 costs compile time and gains nothing here: the hot loops are llama.cpp's.
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")

option(BUILD_TESTING "Build the unit tests" ON)

include(cmake/dependencies.cmake)
include(cmake/targets.cmake)
include(cmake/sanitizers.cmake)
enable_testing()

add_subdirectory(common)
add_subdirectory(proto)
add_subdirectory(operator)
add_subdirectory(agent)
add_subdirectory(router)
add_subdirectory(modeltool)
add_subdirectory(examples/worker)
