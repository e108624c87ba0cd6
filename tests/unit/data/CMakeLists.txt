find_package(ZLIB REQUIRED)
lockstep_unit_tests(ls_data ZLIB::ZLIB)
