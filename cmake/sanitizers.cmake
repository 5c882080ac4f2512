set(TANDEM_SANITIZER "" CACHE STRING "Build everything with a sanitizer: thread or address")

set(sanitizer_flags_thread -fsanitize=thread)
set(sanitizer_flags_address -fsanitize=address,undefined -fno-sanitize-recover=all)

set(unit_test_seconds 120)

if(TANDEM_SANITIZER)
  if(NOT DEFINED sanitizer_flags_${TANDEM_SANITIZER})
    message(FATAL_ERROR "TANDEM_SANITIZER is \"${TANDEM_SANITIZER}\"; use thread or address")
  endif()
  add_compile_options(${sanitizer_flags_${TANDEM_SANITIZER}} -g1 -fno-omit-frame-pointer)
  add_link_options(${sanitizer_flags_${TANDEM_SANITIZER}})
  # Instrumented code draws false warnings from GCC.
  target_compile_options(tandem_options INTERFACE -Wno-error)
  # The property tests run over fifteen times as long.
  set(unit_test_seconds 900)
endif()

# tandem_sanitized_tests(NAME SOURCES ... [APART ...] DEPS ...)
# Builds the sources and their tests once more for each sanitizer, as the tests NAME_thread and
# NAME_address. What comes from DEPS is not instrumented.
#
# Headers take most of the compile time, so the sources are compiled as one. Those whose private
# names collide with another's go in APART.
function(tandem_sanitized_tests name)
  if(NOT BUILD_TESTING OR TANDEM_SANITIZER)
    return()
  endif()
  cmake_parse_arguments(PARSE_ARGV 1 ARG "" "" "SOURCES;APART;DEPS")
  set_source_files_properties(${ARG_APART} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

  # GCC 12's sanitizers do not start where addresses have 32 random bits. Some containers forbid
  # turning that off.
  set(launcher setarch -R)
  execute_process(COMMAND ${launcher} true RESULT_VARIABLE refused OUTPUT_QUIET ERROR_QUIET)
  if(refused)
    set(launcher "")
  endif()

  foreach(sanitizer thread address)
    set(target ${name}_${sanitizer})
    add_executable(${target} ${ARG_SOURCES} ${ARG_APART})
    set_target_properties(${target} PROPERTIES
      UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0 EXPORT_COMPILE_COMMANDS OFF)
    target_compile_options(${target} PRIVATE ${sanitizer_flags_${sanitizer}} -O0 -g1 -w)
    target_link_options(${target} PRIVATE ${sanitizer_flags_${sanitizer}})
    target_link_libraries(${target} PRIVATE ${ARG_DEPS} GTest::gmock_main)
    add_test(NAME ${target} COMMAND ${launcher} $<TARGET_FILE:${target}> --gtest_brief=1)
    set_tests_properties(${target} PROPERTIES
      TIMEOUT 300 ENVIRONMENT TSAN_OPTIONS=halt_on_error=1)
  endforeach()
endfunction()
