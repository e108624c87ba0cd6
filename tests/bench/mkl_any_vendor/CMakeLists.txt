add_library(mkl_any_vendor MODULE answers.c)
