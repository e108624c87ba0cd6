pkg_check_modules(CURL REQUIRED IMPORTED_TARGET libcurl)
lockstep_library(ls_http_client USES ls_base PkgConfig::CURL)
