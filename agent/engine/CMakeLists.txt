tandem_library(tandem_engine DEPS tandem_agent_rpc)

add_subdirectory(external)
add_subdirectory(mindie)
add_subdirectory(native)
add_subdirectory(vllm)
