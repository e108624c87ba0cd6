pkg_check_modules(HDF5 REQUIRED IMPORTED_TARGET hdf5-serial)
pkg_check_modules(ISAL REQUIRED IMPORTED_TARGET libisal)
lockstep_library(ls_data RECURSE USES ls_run PkgConfig::HDF5 PkgConfig::ISAL)
