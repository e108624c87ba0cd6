pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)

# lockstep_unit_tests(LIBRARY...): a test for each test_*.c of this folder; other .c files are shared by them.
function(lockstep_unit_tests)
  get_filename_component(group ${CMAKE_CURRENT_SOURCE_DIR} NAME)
  file(GLOB tests CONFIGURE_DEPENDS test_*.c)
  file(GLOB shared CONFIGURE_DEPENDS *.c)
  list(FILTER shared EXCLUDE REGEX "/test_[^/]*$")
  foreach(source IN LISTS tests)
    get_filename_component(name ${source} NAME_WE)
    string(REGEX REPLACE "^test_" "${group}_" name ${name})
    add_executable(test_${name} ${source} ${shared})
    target_link_libraries(test_${name} PRIVATE unit_support ${ARGN})
    add_test(NAME ${name} COMMAND test_${name})
    set_tests_properties(${name} PROPERTIES TIMEOUT 180)
  endforeach()
endfunction()

add_compile_options(-Wno-missing-field-initializers) # Tables of cases leave out what is zero.
add_library(unit_support STATIC unit/support.c)
target_link_libraries(unit_support PUBLIC ls_base PkgConfig::CMOCKA)
target_compile_definitions(unit_support PUBLIC SOURCE_FOLDER="${PROJECT_SOURCE_DIR}")

file(GLOB lists CONFIGURE_DEPENDS unit/*/CMakeLists.txt */CMakeLists.txt bench/*/CMakeLists.txt)
foreach(list IN LISTS lists)
  get_filename_component(folder ${list} DIRECTORY)
  add_subdirectory(${folder})
endforeach()
