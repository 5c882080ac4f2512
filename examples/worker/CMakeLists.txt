# Not tandem_program, which would install it.
add_executable(example-worker main.cc)
target_link_libraries(example-worker PRIVATE tandem_worker)
set_target_properties(example-worker PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
