# ./run builds these with clang. Any other build only compiles them, which keeps them from rotting.
file(GLOB targets CONFIGURE_DEPENDS fuzz_*.c)
foreach(source IN LISTS targets)
  get_filename_component(name ${source} NAME_WE)
  if(LOCKSTEP_SANITIZE MATCHES "fuzzer-no-link")
    add_executable(${name} ${source})
    target_link_options(${name} PRIVATE -fsanitize=fuzzer)
  else()
    add_library(${name} OBJECT ${source})
  endif()
  target_link_libraries(${name} PRIVATE ls_data ls_agent)
endforeach()
# Only what the frames reach, which spares ./run from building the whole worker.
set(server ${PROJECT_SOURCE_DIR}/worker/sync/server)
target_sources(fuzz_frame PRIVATE ${server}/frame.c ${server}/ledger.c ${server}/owner.c ${server}/rows.c
               ${server}/store.c)
file(GLOB edge_readers ${PROJECT_SOURCE_DIR}/worker/graph/import/edge_*.c)
target_sources(fuzz_edge_list PRIVATE ${edge_readers})
