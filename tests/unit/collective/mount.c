/* Stands between the library and the system, through the linker's --wrap. */
#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "ranks.h"

struct mount_faults mount_faults;

int __real_open(const char *path, int flags, ...), __wrap_open(const char *path, int flags, ...);
__typeof__(mmap) __real_mmap, __wrap_mmap;
__typeof__(posix_fallocate) __real_posix_fallocate, __wrap_posix_fallocate;
__typeof__(pread) __real_pread, __wrap_pread;
int __real_bind(int fd, const struct sockaddr *address, socklen_t length);
__typeof__(__real_bind) __wrap_bind;

int __wrap_open(const char *path, int flags, ...)
{
    va_list rest;
    va_start(rest, flags);
    int mode = flags & O_CREAT ? va_arg(rest, int) : 0;
    va_end(rest);
    if (mount_faults.no_direct_io && flags & O_DIRECT) {
        errno = EINVAL;
        return -1;
    }
    return __real_open(path, flags, mode);
}

void *__wrap_mmap(void *address, size_t length, int protection, int flags, int fd, off_t offset)
{
    if (fd >= 0 && mount_faults.no_shared_mappings) {
        errno = ENODEV;
        return MAP_FAILED;
    }
    if (fd < 0 || !mount_faults.stale_mappings)
        return __real_mmap(address, length, protection, flags, fd, offset);
    void *copy = __real_mmap(address, length, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    expect(__real_pread(fd, copy, length, offset) >= 0);
    return copy;
}

int __wrap_posix_fallocate(int fd, off_t offset, off_t length)
{
    return mount_faults.no_room ? ENOSPC : __real_posix_fallocate(fd, offset, length);
}

ssize_t __wrap_pread(int fd, void *bytes, size_t length, off_t offset)
{
    static unsigned reads;
    ssize_t got = __real_pread(fd, bytes, length, offset);
    if (got > 0 && mount_faults.torn_reads && ++reads % 3 == 0)
        *(unsigned char *)bytes ^= 1;
    return got;
}

int __wrap_bind(int fd, const struct sockaddr *address, socklen_t length)
{
    errno = EOPNOTSUPP;
    return mount_faults.no_sockets ? -1 : __real_bind(fd, address, length);
}
