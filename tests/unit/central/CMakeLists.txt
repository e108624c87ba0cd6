add_library(central_ranks STATIC ../collective/ranks.c)
target_link_libraries(central_ranks PUBLIC unit_support ls_collective)
lockstep_unit_tests(central_ranks ls_worker)
