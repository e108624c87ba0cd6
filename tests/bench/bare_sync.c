/* The least that a program spends to sync 100 records a second one by one. Prints its percent of a core. */
#include <fcntl.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

enum { RECORDS = 500, RECORD_BYTES = 80, PAUSE_US = 10000 };

int main(int argc, char **argv)
{
    static const char record[RECORD_BYTES];
    int fd = argc == 2 ? open(argv[1], O_WRONLY | O_CREAT | O_TRUNC, 0600) : -1;
    clock_t began = clock();
    for (int i = 0; i < RECORDS; i++) {
        usleep(PAUSE_US);
        if (write(fd, record, sizeof record) != sizeof record || fdatasync(fd) != 0) {
            perror("bare_sync FILE");
            return 1;
        }
    }
    printf("%f\n", 100.0 * (double)(clock() - began) / CLOCKS_PER_SEC / (RECORDS * (PAUSE_US / 1e6)));
    return 0;
}
