pkg_check_modules(CJSON REQUIRED IMPORTED_TARGET libcjson)
pkg_check_modules(YAML REQUIRED IMPORTED_TARGET yaml-0.1)
lockstep_library(ls_base USES PkgConfig::CJSON PkgConfig::YAML Threads::Threads m)
target_compile_definitions(ls_base PUBLIC LOCKSTEP_VERSION="${PROJECT_VERSION}")

add_subdirectory(http_client)
add_subdirectory(http_server)
