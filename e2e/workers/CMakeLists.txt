# Not tandem_program, which would install it.
add_executable(faulty-worker main.cc faulty_backend.cc misdeeds.cc orders.cc)
target_compile_options(faulty-worker PRIVATE -O0)
target_link_libraries(faulty-worker PRIVATE tandem_llama_backend)
set_target_properties(faulty-worker PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
# Its tokenizer is the one beside it.
add_dependencies(faulty-worker tandem-worker)
