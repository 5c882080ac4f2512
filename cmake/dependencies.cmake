find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
find_package(Boost 1.74 REQUIRED)
find_package(CLI11 REQUIRED)
find_package(cpprestsdk REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(OpenSSL REQUIRED)
find_package(Protobuf REQUIRED)
find_package(spdlog REQUIRED)
find_package(yaml-cpp REQUIRED)
find_program(GRPC_CPP_PLUGIN grpc_cpp_plugin REQUIRED)
pkg_check_modules(grpc REQUIRED IMPORTED_TARGET grpc++)
# By name, not by path, like OpenSSL: CMake would warn that copies in llama.cpp's prefix hide them.
set_property(TARGET PkgConfig::grpc PROPERTY INTERFACE_LINK_LIBRARIES ${grpc_LDFLAGS})
pkg_check_modules(xxhash REQUIRED IMPORTED_TARGET libxxhash)

# The package's CMake config also demands the HTTP libraries of its push and pull parts.
pkg_check_modules(prometheus REQUIRED IMPORTED_TARGET GLOBAL prometheus-cpp-core)
add_library(prometheus-cpp::core ALIAS PkgConfig::prometheus)

if(BUILD_TESTING)
  find_package(GTest REQUIRED)
  include(GoogleTest)
endif()

# Last, and found by a path of its own: a conda prefix also holds an OpenSSL and a libstdc++,
# which must not reach the searches above.
set(LLAMA_PREFIX "${PROJECT_SOURCE_DIR}/.deps/llama" CACHE PATH "Where llama.cpp is installed")
find_package(llama REQUIRED HINTS "${LLAMA_PREFIX}")
