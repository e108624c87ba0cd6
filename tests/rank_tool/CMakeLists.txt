add_executable(rank_tool rank_tool.c)
target_link_libraries(rank_tool PRIVATE ls_worker)
