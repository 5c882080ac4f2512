set(TANDEM_PYTHON "${PROJECT_SOURCE_DIR}/.deps/venv/bin/python"
    CACHE FILEPATH "A Python that has the packages in modeltool/requirements.txt")

# Writes a launcher that has `python` import tandem_model from `modules`.
function(write_launcher file python modules)
  configure_file(launcher.in "${file}" @ONLY
    FILE_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE
                     WORLD_READ WORLD_EXECUTE)
endfunction()

write_launcher("${PROJECT_BINARY_DIR}/bin/tandem-model" "${TANDEM_PYTHON}"
               "${CMAKE_CURRENT_SOURCE_DIR}")

# The installed one has the packages beside it, and runs the Python that they were built for.
set(installed_modules lib/tandem/python)
file(REAL_PATH "${TANDEM_PYTHON}" system_python)
write_launcher("${CMAKE_CURRENT_BINARY_DIR}/tandem-model" "${system_python}"
               "$(dirname \"$(readlink -f \"$0\")\")/../${installed_modules}")
install(PROGRAMS "${CMAKE_CURRENT_BINARY_DIR}/tandem-model" DESTINATION bin COMPONENT modeltool)
install(CODE "
  execute_process(
    COMMAND \"${TANDEM_PYTHON}\" \"${CMAKE_CURRENT_SOURCE_DIR}/copy_packages.py\"
            \"\$ENV{DESTDIR}\${CMAKE_INSTALL_PREFIX}/${installed_modules}\"
    COMMAND_ERROR_IS_FATAL ANY)"
  COMPONENT modeltool)
