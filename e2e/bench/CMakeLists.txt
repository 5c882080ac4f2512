add_executable(wake-up-bench wake_up.cc)
target_link_libraries(wake-up-bench PRIVATE tandem_shm)
set_target_properties(wake-up-bench PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
