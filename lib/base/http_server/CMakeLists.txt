pkg_check_modules(WEBSOCKETS REQUIRED IMPORTED_TARGET libwebsockets)
lockstep_library(ls_http_server USES ls_base PkgConfig::WEBSOCKETS)
