tandem_library(tandem_engine DEPS tandem_health)

add_subdirectory(external)
add_subdirectory(mindie)
add_subdirectory(native)
add_subdirectory(pod)
add_subdirectory(vllm)
