add_subdirectory(openai)
add_subdirectory(instances)

tandem_library(tandem_router DEPS tandem_router_openai tandem_router_instances)
tandem_program(tandem-router MAIN main.cc DEPS tandem_router CLI11::CLI11)
