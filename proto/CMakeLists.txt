set(generated_sources "")
foreach(name adapters config generation instance peers pods rank release trace)
  set(stem "${PROJECT_BINARY_DIR}/generated/proto/${name}")
  set(outputs "${stem}.pb.cc" "${stem}.pb.h")
  set(grpc_flags "")
  if(name MATCHES "^(instance|peers|pods)$")
    list(APPEND outputs "${stem}.grpc.pb.cc" "${stem}.grpc.pb.h")
    set(grpc_flags "--grpc_out=${PROJECT_BINARY_DIR}/generated"
                   "--plugin=protoc-gen-grpc=${GRPC_CPP_PLUGIN}")
  endif()
  add_custom_command(
    OUTPUT ${outputs}
    COMMAND protobuf::protoc -I "${PROJECT_SOURCE_DIR}" "--cpp_out=${PROJECT_BINARY_DIR}/generated"
            ${grpc_flags} "${CMAKE_CURRENT_SOURCE_DIR}/${name}.proto"
    DEPENDS ${name}.proto)
  list(APPEND generated_sources ${outputs})
endforeach()
file(MAKE_DIRECTORY "${PROJECT_BINARY_DIR}/generated")

set(grpc_sources ${generated_sources})
list(FILTER grpc_sources INCLUDE REGEX "\\.grpc\\.pb\\.")
list(FILTER generated_sources EXCLUDE REGEX "\\.grpc\\.pb\\.")

# Messages and services are apart, so that the worker and the operator do not link gRPC.
add_library(tandem_proto STATIC ${generated_sources})
target_include_directories(tandem_proto SYSTEM PUBLIC "${PROJECT_BINARY_DIR}/generated")
target_link_libraries(tandem_proto PUBLIC protobuf::libprotobuf)

add_library(tandem_proto_grpc STATIC ${grpc_sources})
target_link_libraries(tandem_proto_grpc PUBLIC tandem_proto PkgConfig::grpc)
