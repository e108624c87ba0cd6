add_library(no_locks MODULE no_locks.c)
