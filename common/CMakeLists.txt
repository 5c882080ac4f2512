# libcrypto by name, not by path: the worker does not use it, and CMake would warn that the copy in
# llama.cpp's prefix hides it.
tandem_library(tandem_common DEPS fmt::fmt spdlog::spdlog crypto Threads::Threads)
set_source_files_properties(version.cc PROPERTIES
  COMPILE_DEFINITIONS TANDEM_VERSION="${PROJECT_VERSION}")

add_subdirectory(http)
add_subdirectory(metrics)
add_subdirectory(rpc)
add_subdirectory(tls)
add_subdirectory(yaml)
