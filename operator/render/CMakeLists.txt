tandem_library(tandem_render DEPS tandem_api TEST_DEPS tandem_proto)
set_source_files_properties(crd_test.cc PROPERTIES
  COMPILE_DEFINITIONS TANDEM_CRD_FOLDER="${PROJECT_SOURCE_DIR}/crds")
