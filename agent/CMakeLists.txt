lockstep_library(ls_agent USES ls_run ls_store ls_collective ls_http_server)
lockstep_program(lockstep-agent ls_agent)
