add_subdirectory(local)
add_subdirectory(ranks)
add_subdirectory(status)

tandem_library(tandem_cli
               DEPS tandem_cli_local tandem_cli_ranks tandem_plan tandem_render tandem_scenes)
tandem_program(tandem MAIN main.cc DEPS tandem_cli CLI11::CLI11)

# kubectl finds its plugins by name.
set(plugin "${PROJECT_BINARY_DIR}/bin/kubectl-tandem")
add_custom_command(TARGET tandem POST_BUILD BYPRODUCTS "${plugin}"
                   COMMAND "${CMAKE_COMMAND}" -E create_symlink tandem "${plugin}")
install(FILES "${plugin}" DESTINATION bin COMPONENT programs)
