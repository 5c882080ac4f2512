tandem_library(tandem_plan DEPS tandem_kube tandem_render)

if(BUILD_TESTING)
  # A program of its own, since linked with the unoptimised tests it runs several times slower.
  add_executable(tandem_plan_histories_test testing/random_histories_test.cc)
  target_link_libraries(tandem_plan_histories_test PRIVATE tandem_plan GTest::gmock_main)
  gtest_discover_tests(tandem_plan_histories_test DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60
                       PROPERTIES TIMEOUT ${unit_test_seconds})
endif()
set_source_files_properties(crd_test.cc PROPERTIES
  COMPILE_DEFINITIONS TANDEM_CRD_FOLDER="${PROJECT_SOURCE_DIR}/crds")
