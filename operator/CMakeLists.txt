lockstep_library(ls_operator RECURSE USES ls_run ls_store ls_http_client ls_http_server)
lockstep_program(lockstep-operator ls_operator)
