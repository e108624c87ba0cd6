# ./run builds these with clang. Any other build only compiles them, which keeps them from rotting.
file(GLOB targets CONFIGURE_DEPENDS fuzz_*.c)
add_library(fuzz_support STATIC mutate.c support.c)
target_link_libraries(fuzz_support PUBLIC ls_base)
if(NOT LOCKSTEP_SANITIZE MATCHES "fuzzer-no-link")
  add_library(fuzz_targets OBJECT ${targets} exchange.c)
  target_link_libraries(fuzz_targets PRIVATE ls_data ls_agent)
  return()
endif()

# The fuzzer should learn from the parsers alone.
target_compile_options(fuzz_support PRIVATE -fno-sanitize=fuzzer-no-link)
foreach(source IN LISTS targets)
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE fuzz_support ls_data ls_agent)
  # support.c stops the clocks and fixes chance, so that a seed repeats.
  target_link_options(${name} PRIVATE -fsanitize=fuzzer LINKER:-u,fuzz_scratch
                      LINKER:--wrap=clock_wall_ms,--wrap=clock_wall_us,--wrap=clock_monotonic_ms,--wrap=getrandom)
endforeach()

# fuzz_sources(NAME GLOB...): only the files that a target reaches, which spares ./run from building whole programs.
function(fuzz_sources name)
  list(TRANSFORM ARGN PREPEND ${PROJECT_SOURCE_DIR}/)
  file(GLOB sources CONFIGURE_DEPENDS ${ARGN})
  target_sources(fuzz_${name} PRIVATE ${sources})
endfunction()

set(server worker/sync/server)
fuzz_sources(frame ${server}/frame.c ${server}/ledger.c ${server}/owner.c ${server}/rows.c ${server}/store.c)
fuzz_sources(edge_list worker/graph/import/edge_*.c)
fuzz_sources(manifest cli/input/manifest_file.c cli/local/sweep_grid.c operator/object*.c operator/merge.c
             operator/policy.c)
fuzz_sources(cluster operator/merge.c operator/pod_state.c operator/kube/base64.c operator/kube/credentials.c
             operator/kube/kubeconfig.c operator/kube/watch.c)
fuzz_sources(http tests/fuzz/exchange.c dashboard/api/access.c dashboard/api/endpoints.c dashboard/api/gzip.c
             dashboard/api/request.c)
fuzz_sources(system cli/cluster/interrupt.c cli/cp/receive.c cli/cp/stream.c)
fuzz_sources(stored cli/graph/conversion*.c cli/graph/split_name.c cli/home/journal.c cli/home/ledger.c
             worker/seal/*.c worker/graph/files/*.c worker/graph/plan/fields.c worker/graph/schema.c)
fuzz_sources(command cli/bench/loop.c cli/cluster/choice.c cli/cluster/interrupt.c cli/cluster/release.c
             cli/data/lines.c cli/data/shard.c)
fuzz_sources(child worker/graph/files/array*.c worker/graph/files/locator*.c worker/graph/files/stamp.c
             worker/graph/files/trailer.c)
target_link_options(fuzz_child PRIVATE LINKER:--wrap=sandbox_start,--wrap=sandbox_stop,--wrap=sandbox_connect)
