/* Stands between the library and the system, through the linker's --wrap. */
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "ranks.h"

struct mount_faults mount_faults;

int __real_open(const char *path, int flags, ...), __wrap_open(const char *path, int flags, ...);
__typeof__(mmap) __real_mmap, __wrap_mmap;
__typeof__(posix_fallocate) __real_posix_fallocate, __wrap_posix_fallocate;
__typeof__(pread) __real_pread, __wrap_pread;
__typeof__(pwrite) __real_pwrite, __wrap_pwrite;
__typeof__(fdatasync) __real_fdatasync, __wrap_fdatasync;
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

static struct held_write {
    void *bytes;
    size_t length;
    off_t offset;
} held[16];
static size_t held_count;
static pthread_mutex_t held_lock = PTHREAD_MUTEX_INITIALIZER;

ssize_t __wrap_pwrite(int fd, const void *bytes, size_t length, off_t offset)
{
    if (!mount_faults.held_writes)
        return __real_pwrite(fd, bytes, length, offset);
    pthread_mutex_lock(&held_lock);
    void *copy = aligned_alloc(4096, length);
    expect(copy && held_count < LS_COUNT(held));
    held[held_count++] = (struct held_write){ memcpy(copy, bytes, length), length, offset };
    pthread_mutex_unlock(&held_lock);
    return (ssize_t)length;
}

int __wrap_fdatasync(int fd)
{
    pthread_mutex_lock(&held_lock);
    for (size_t i = 0; i < held_count; i++) {
        expect(__real_pwrite(fd, held[i].bytes, held[i].length, held[i].offset) > 0);
        free(held[i].bytes);
    }
    held_count = 0;
    pthread_mutex_unlock(&held_lock);
    return __real_fdatasync(fd);
}

int __wrap_bind(int fd, const struct sockaddr *address, socklen_t length)
{
    errno = EOPNOTSUPP;
    return mount_faults.no_sockets ? -1 : __real_bind(fd, address, length);
}
