/* Preloaded into a worker, it stands in for a slow volume: syncing a checkpoint takes five seconds. */
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

int fsync(int fd)
{
    char link[32], path[4096] = "";
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    if (readlink(link, path, sizeof path - 1) > 0 && strstr(path, ".h5.draft"))
        sleep(5);
    return (int)syscall(SYS_fsync, fd);
}
