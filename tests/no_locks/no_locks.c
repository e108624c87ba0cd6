/* Preloaded, it stands in for a volume such as SMB or NFS without a lock manager: no HDF5 file, or draft of
 * one, can be locked or hard-linked. */
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/syscall.h>
#include <unistd.h>

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): glibc's names are reserved. */
int flock(int fd, int operation)
{
    char link[32], path[PATH_MAX] = "";
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    if (readlink(link, path, sizeof path - 1) > 0 && strstr(path, ".h5")) {
        errno = ENOLCK;
        return -1;
    }
    return (int)syscall(SYS_flock, fd, operation);
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): as above. */
int linkat(int from_folder, const char *from, int to_folder, const char *to, int flags)
{
    if (strstr(from, ".h5")) {
        errno = EPERM;
        return -1;
    }
    return (int)syscall(SYS_linkat, from_folder, from, to_folder, to, flags);
}
