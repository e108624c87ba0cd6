add_library(gated_sync MODULE gated_sync.c)
add_library(slow_checkpoint MODULE slow_checkpoint.c)
