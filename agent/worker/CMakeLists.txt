tandem_library(tandem_worker DEPS tandem_exchange tandem_shm nlohmann_json::nlohmann_json)
add_subdirectory(split)
add_subdirectory(llama)

tandem_program(tandem-worker MAIN main.cc DEPS tandem_llama_backend CLI11::CLI11)
set_target_properties(tandem-worker PROPERTIES INSTALL_RPATH "$ORIGIN/../lib/llama")
