add_executable(table_tool table_tool.c)
target_link_libraries(table_tool PRIVATE ls_data)
