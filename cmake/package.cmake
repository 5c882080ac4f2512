# What `cmake --install` and CPack add to the component "programs". The tree can be moved.

set(library_list "${PROJECT_SOURCE_DIR}/scripts/deps/llama-libraries.txt")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${library_list}")
file(STRINGS "${library_list}" library_patterns REGEX "^lib")
get_target_property(llama_library llama IMPORTED_LOCATION)
cmake_path(GET llama_library PARENT_PATH llama_library_folder)
list(TRANSFORM library_patterns PREPEND "${llama_library_folder}/")
file(GLOB llama_libraries ${library_patterns})
install(PROGRAMS ${llama_libraries} DESTINATION lib/llama COMPONENT llama)
set(llama_licences "${llama_library_folder}/../share/licenses/")
if(EXISTS "${llama_licences}")
  install(DIRECTORY "${llama_licences}" DESTINATION share/tandem/licences COMPONENT llama)
endif()

# As in the checkout, so that the manual's links and commands hold.
install(FILES LICENSE README.md DESTINATION share/tandem COMPONENT manual)
install(DIRECTORY charts config-templates crds docs examples DESTINATION share/tandem
        COMPONENT manual PATTERN __pycache__ EXCLUDE)
foreach(folder IN ITEMS evidence mindie_double vllm_double workers)
  install(FILES e2e/${folder}/README.md DESTINATION share/tandem/e2e/${folder} COMPONENT manual)
endforeach()
install(FILES scripts/deps/debian-runtime.txt DESTINATION share/tandem COMPONENT manual)

set(CPACK_GENERATOR TGZ)
set(CPACK_SOURCE_GENERATOR "")
set(CPACK_PACKAGE_FILE_NAME "tandem-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR}")
set(CPACK_STRIP_FILES ON)
set(CPACK_VERBATIM_VARIABLES ON)
include(CPack)
