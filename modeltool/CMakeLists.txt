# tandem-model runs from the source tree. The Dockerfile installs its own copy.
set(TANDEM_PYTHON "${PROJECT_SOURCE_DIR}/.deps/venv/bin/python"
    CACHE FILEPATH "A Python that has the packages in modeltool/requirements.txt")

configure_file(launcher.in "${PROJECT_BINARY_DIR}/bin/tandem-model" @ONLY
  FILE_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE
                   WORLD_READ WORLD_EXECUTE)
