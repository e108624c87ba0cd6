# The tests build these anew against an installed library. Here they meet the warnings and the linters.
add_executable(library_user library_user.c)
add_executable(example_train ${PROJECT_SOURCE_DIR}/examples/c/train.c)
target_link_libraries(library_user PRIVATE lockstep_static m)
target_link_libraries(example_train PRIVATE lockstep_shared)
