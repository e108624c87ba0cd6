lockstep_unit_tests(ls_run)
