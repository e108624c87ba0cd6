/* One version of one source in the cache: the folder entries/VERSION, which appears whole, by rename.
 *
 *   entry.json   its size, and what stands for the source under data/; touched by each use
 *   index        a hash of each file's name and version
 *   data/        the files
 *   readers/     a beat of each process that uses it. Removing this folder, which works only while it is
 *                empty, is what condemns the entry, so readers need no lock. */
#pragma once

#include "worker/data/fetch/claim.h"

/* Keeps an entry from eviction. */
struct lease {
    struct lease *next;
    char *note;          /* The path of entry.json. */
    char *path;          /* What to read in place of the source. */
    char *local, *shown; /* How its files' paths start, and what people know that start as. May be NULL. */
    struct beat *beat;
};

/* The caller frees the result. */
char *entry_path(const struct fetcher *f, const char *version, const char *inside);

/* Adds a lease to the front of f->leases, or returns false if the cache lacks that version. */
bool entry_open(struct fetcher *f, const char *version);
void entry_close_all(struct fetcher *f);

/* What a file like entry.json says of size, or 0. */
int64_t entry_bytes(const char *note);

/* Removes the entry unless it has readers. Returns whether it is gone. */
bool entry_remove(const struct fetcher *f, const struct claim *claim, const char *version);
