add_subdirectory(keeper)

tandem_library(tandem_agent_process DEPS tandem_common)
add_dependencies(tandem_agent_process tandem-keeper)
if(BUILD_TESTING)
  target_compile_definitions(tandem_agent_process_test
    PRIVATE TANDEM_KEEPER_FOLDER="$<TARGET_FILE_DIR:tandem-keeper>")
endif()
