add_subdirectory(page)
add_subdirectory(api)
