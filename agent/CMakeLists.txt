add_subdirectory(spool)
lockstep_library(ls_agent USES ls_spool ls_collective ls_http_server)
lockstep_program(lockstep-agent ls_agent)
