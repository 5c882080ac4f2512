add_subdirectory(process)
add_subdirectory(shm)
add_subdirectory(exchange)
add_subdirectory(executor)
add_subdirectory(health)
add_subdirectory(engine)
add_subdirectory(rpc)
add_subdirectory(worker)

tandem_library(tandem_agent
  DEPS tandem_agent_process tandem_mindie_engine tandem_native_engine tandem_vllm_engine)
tandem_program(tandem-agent MAIN main.cc DEPS tandem_agent CLI11::CLI11)

file(GLOB rank_to_rank_sources CONFIGURE_DEPENDS shm/*.cc exchange/*.cc worker/step_runner*.cc)
tandem_sanitized_tests(tandem_sanitized
  SOURCES ${rank_to_rank_sources} worker/adapter_shelf.cc worker/kv_buffers.cc worker/recorder.cc
          worker/sampler.cc
  APART shm/link.cc
  DEPS tandem_worker)
