/* Preloaded into an agent, it stands in for a slow volume: fdatasync adds a byte to the file
 * $GATED_SYNC/syncs, and then waits for as long as $GATED_SYNC/closed exists and is no larger than the synced
 * file. */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): glibc's name is reserved. */
int fdatasync(int fd)
{
    const char *path = getenv("GATED_SYNC");
    int folder = open(path ? path : "", O_RDONLY | O_CLOEXEC);
    int log = openat(folder, "syncs", O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0644);
    if (write(log, ".", 1) != 1)
        abort();
    struct stat gate, file;
    while (fstatat(folder, "closed", &gate, 0) == 0 && fstat(fd, &file) == 0 && gate.st_size <= file.st_size)
        usleep(5000);
    close(log);
    close(folder);
    return (int)syscall(SYS_fdatasync, fd);
}
