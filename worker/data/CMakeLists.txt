pkg_check_modules(HDF5 REQUIRED IMPORTED_TARGET hdf5-serial)
pkg_check_modules(ISAL REQUIRED IMPORTED_TARGET libisal)
pkg_check_modules(CODECS REQUIRED IMPORTED_TARGET libbrotlidec liblz4 libzstd snappy)
pkg_check_modules(IMAGES REQUIRED IMPORTED_TARGET libjpeg libpng zlib)
pkg_check_modules(FETCHING REQUIRED IMPORTED_TARGET expat libcrypto libxxhash)
lockstep_library(ls_data RECURSE USES ls_run PkgConfig::HDF5 PkgConfig::ISAL PkgConfig::CODECS PkgConfig::IMAGES)
target_link_libraries(ls_data PUBLIC ls_http_client PkgConfig::FETCHING)
pkg_check_modules(XXHASH REQUIRED IMPORTED_TARGET libxxhash)
target_link_libraries(ls_data PUBLIC ls_collective PkgConfig::XXHASH)
pkg_check_modules(UTF8PROC REQUIRED IMPORTED_TARGET libutf8proc)
target_link_libraries(ls_data PUBLIC PkgConfig::UTF8PROC)
# The loops over a column's cells are written for the compiler to vectorise.
set_source_files_properties(prepare/cells.c prepare/encoder.c prepare/filter.c prepare/float_scaling.c
                            prepare/measure.c prepare/source.c PROPERTIES COMPILE_OPTIONS "-O3;-fno-trapping-math")
# Parquet's decoders are plain loops of unknown length, which GCC vectorises only at this level.
set_source_files_properties(parquet/assemble.c parquet/convert.c parquet/runs.c parquet/thrift.c parquet/values.c
                            PROPERTIES COMPILE_OPTIONS "$<$<CONFIG:Release>:-O3>;-fno-semantic-interposition")
