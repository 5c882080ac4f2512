add_subdirectory(mailbox)
add_subdirectory(stand_in)

# Not tandem_program, which would install it.
function(bench_program name source)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE ${ARGN})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
endfunction()

bench_program(growth-bench growth.cc tandem_stand_in tandem_router_instances)
bench_program(mailbox-agent mailbox_agent.cc tandem_agent tandem_mailbox tandem_stand_in CLI11::CLI11)
bench_program(round-trip-bench round_trip.cc tandem_mailbox tandem_shm)
bench_program(stand-in-worker stand_in/main.cc tandem_stand_in)
bench_program(wake-up-bench wake_up.cc tandem_shm)
