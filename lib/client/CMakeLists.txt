lockstep_library(ls_client USES ls_collective)
add_subdirectory(api)
