# The wrapped calls let tests play a mount that refuses direct I/O, has no room or shares no pages.
lockstep_unit_tests(ls_collective -Wl,--wrap=open,--wrap=mmap,--wrap=posix_fallocate,--wrap=pread,--wrap=bind
                    -Wl,--wrap=getaddrinfo,--wrap=pwrite,--wrap=fdatasync)
