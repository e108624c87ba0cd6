pkg_check_modules(XXHASH REQUIRED IMPORTED_TARGET libxxhash)
lockstep_library(ls_collective USES ls_base PkgConfig::XXHASH)
