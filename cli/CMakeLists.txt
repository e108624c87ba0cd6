lockstep_library(ls_cli RECURSE USES ls_run ls_store ls_collective ls_worker ls_http_client)
lockstep_program(lockstep ls_cli)
