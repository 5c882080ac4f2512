# `make fuzz` builds these with clang. The target is for the linter's compile commands.
file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_library(tandem_fuzz_targets OBJECT EXCLUDE_FROM_ALL ${sources})
target_link_libraries(tandem_fuzz_targets PRIVATE tandem_options tandem_proto tandem_http)
