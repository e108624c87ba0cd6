pkg_check_modules(HDF5 REQUIRED IMPORTED_TARGET hdf5-serial)
find_package(ZLIB REQUIRED)
lockstep_library(ls_data USES ls_run PkgConfig::HDF5 ZLIB::ZLIB)
