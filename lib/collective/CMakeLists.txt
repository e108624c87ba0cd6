pkg_check_modules(XXHASH REQUIRED IMPORTED_TARGET libxxhash)
pkg_check_modules(CRYPTO REQUIRED IMPORTED_TARGET libcrypto)
lockstep_library(ls_collective USES ls_base PkgConfig::CRYPTO PkgConfig::XXHASH)
