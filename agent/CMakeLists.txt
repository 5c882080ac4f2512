add_subdirectory(shm)
add_subdirectory(exchange)
add_subdirectory(executor)
add_subdirectory(engine)
add_subdirectory(rpc)
add_subdirectory(worker)

tandem_library(tandem_agent
  DEPS tandem_agent_rpc tandem_native_engine tandem_http nlohmann_json::nlohmann_json)
tandem_program(tandem-agent MAIN main.cc DEPS tandem_agent CLI11::CLI11)
