pkg_check_modules(XXHASH REQUIRED IMPORTED_TARGET libxxhash)
lockstep_library(ls_cli RECURSE USES ls_run ls_store ls_collective ls_worker ls_http_client ls_dashboard PkgConfig::XXHASH)
lockstep_program(lockstep ls_cli)
