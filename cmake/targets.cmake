find_program(CCACHE ccache)
if(CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  # Relative paths let checkouts in different folders share one cache.
  set(CMAKE_CXX_COMPILER_LAUNCHER
      "${CMAKE_COMMAND}" -E env "CCACHE_BASEDIR=${PROJECT_SOURCE_DIR}" "${CCACHE}")
endif()

add_link_options(-Wl,--as-needed)

add_library(tandem_options INTERFACE)
target_include_directories(tandem_options INTERFACE "${PROJECT_SOURCE_DIR}")
target_compile_options(tandem_options INTERFACE
  -Wall -Wextra -Werror -Wno-missing-field-initializers
  # GCC 12 reports overlapping copies inside std::string that cannot happen (GCC bug 105329).
  $<$<CXX_COMPILER_ID:GNU>:-Wno-restrict>)

# tandem_library(NAME [DEPS ...] [TEST_DEPS ...])
# Makes a static library of the folder's sources, and the test program NAME_test of its *_test.cc.
function(tandem_library name)
  cmake_parse_arguments(PARSE_ARGV 1 ARG "" "" "DEPS;TEST_DEPS")
  file(GLOB sources CONFIGURE_DEPENDS *.cc)
  file(GLOB tests CONFIGURE_DEPENDS *_test.cc)
  list(FILTER sources EXCLUDE REGEX "(/main|_test)\\.cc$")
  add_library(${name} STATIC ${sources})
  target_link_libraries(${name} PUBLIC tandem_options ${ARG_DEPS})
  if(BUILD_TESTING AND tests)
    add_executable(${name}_test ${tests})
    # Unoptimised test code compiles in half the time.
    target_compile_options(${name}_test PRIVATE -O0)
    target_link_libraries(${name}_test PRIVATE ${name} ${ARG_TEST_DEPS} GTest::gmock_main)
    gtest_discover_tests(${name}_test DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60
                         PROPERTIES TIMEOUT ${unit_test_seconds})
  endif()
endfunction()

# tandem_program(NAME MAIN FILE [DEPS ...])
# The main file must be optimised like the rest. It is linked first, so its copies of std::string's
# and other templates' functions serve the whole program, shared libraries included.
function(tandem_program name)
  cmake_parse_arguments(PARSE_ARGV 1 ARG "" "MAIN" "DEPS")
  add_executable(${name} ${ARG_MAIN})
  target_link_libraries(${name} PRIVATE tandem_options ${ARG_DEPS})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
  install(TARGETS ${name} RUNTIME DESTINATION bin COMPONENT programs)
endfunction()
