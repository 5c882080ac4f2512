tandem_library(tandem_api DEPS tandem_yaml)

# Each file of config-templates/ and of its bases/ becomes a string literal in scenes.cc.
function(embed_scenes folder output)
  file(GLOB scene_files CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/${folder}/*.yaml")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${scene_files})
  set(scene_literals "")
  foreach(scene_file IN LISTS scene_files)
    file(READ "${scene_file}" scene_text)
    string(APPEND scene_literals "R\"scene(${scene_text})scene\",\n")
  endforeach()
  file(CONFIGURE OUTPUT ${output} CONTENT "@scene_literals@" @ONLY)
endfunction()
embed_scenes(config-templates built_in_scenes.inc)
embed_scenes(config-templates/bases built_in_bases.inc)
target_include_directories(tandem_api PRIVATE "${CMAKE_CURRENT_BINARY_DIR}")
set_source_files_properties(crd_test.cc PROPERTIES
  COMPILE_DEFINITIONS TANDEM_CRD_FOLDER="${PROJECT_SOURCE_DIR}/crds")
