tandem_library(tandem_offline DEPS tandem_native_engine tandem_router_openai tandem_worker)

tandem_program(tandem-generate MAIN main.cc DEPS tandem_offline tandem_llama_backend CLI11::CLI11)
set_target_properties(tandem-generate PROPERTIES INSTALL_RPATH "$ORIGIN/../lib/llama")
