add_executable(store_tool store_tool.c)
target_link_libraries(store_tool PRIVATE ls_store)
