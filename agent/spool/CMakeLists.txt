pkg_check_modules(XXHASH REQUIRED IMPORTED_TARGET libxxhash)
lockstep_library(ls_spool USES ls_run ls_store PkgConfig::XXHASH)
