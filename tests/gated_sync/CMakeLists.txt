add_library(gated_sync MODULE gated_sync.c)
