/* Passes a descriptor between ranks of one kernel, through a Unix socket in the gang's folder. That works
 * across containers, on mounts that can hold a socket. Nothing here waits, and any step may be refused. */
#pragma once

/* Returns this rank's socket, or -1. */
int handover_listen(const char *folder, int rank);

void handover_send(const char *folder, int rank, int fd);

/* Returns what was sent, or -1, and removes the socket. Accepts -1. */
int handover_take(const char *folder, int rank, int listener);
