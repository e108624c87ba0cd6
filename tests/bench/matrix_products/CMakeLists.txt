pkg_check_modules(OPENBLAS REQUIRED IMPORTED_TARGET openblas)
add_executable(matrix_products main.c)
target_link_libraries(matrix_products PRIVATE ls_base PkgConfig::OPENBLAS)
