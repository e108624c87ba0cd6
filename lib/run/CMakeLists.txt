lockstep_library(ls_run USES ls_base)
lockstep_embed(ls_run run_definition_files ${PROJECT_SOURCE_DIR}/manifests/crd.yaml
               ${CMAKE_CURRENT_SOURCE_DIR}/metadata.yaml)
