#include "worker/data/fetch/claim.h"

#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/files.h"
#include "base/random.h"

#define VACANT "vacant"

/* "" if there is none. */
static void find_holder(const char *folder, char *name, size_t size)
{
    DIR *listing = opendir(folder);
    *name = '\0';
    for (const struct dirent *entry; listing && !*name && (entry = readdir(listing));)
        if (entry->d_name[0] != '.')
            text_copy(name, size, entry->d_name);
    if (listing)
        closedir(listing);
}

static bool take_over(struct claim *claim, const struct fetcher *f, const char *home)
{
    char holder[sizeof claim->rival];
    find_holder(claim->folder, holder, sizeof holder);
    if (strcmp(holder, claim->rival) != 0)
        claim->watch = (struct beat_watch){ 0 };
    memcpy(claim->rival, holder, sizeof holder);
    char *old = path_resolve(claim->folder, holder), *beat = path_resolve(old, "beat");
    claim->verdict = strcmp(holder, VACANT) == 0 ? BEAT_DEAD : beat_look(&claim->watch, beat, f->patience_ms);
    bool taken = false;
    if (claim->verdict == BEAT_DEAD && !*holder)
        rmdir(claim->folder); /* Its maker died before moving in. */
    else if (claim->verdict == BEAT_DEAD)
        taken = file_rename(old, home);
    if (claim->verdict == BEAT_DEAD && !taken && errno != ENOENT && errno != ESTALE && errno != ENOTEMPTY)
        claim->refusal = errno;
    free(old);
    free(beat);
    return taken;
}

/* An NFS client may still reach the renamed home by its old name, so the work in it is renamed too. */
static ls_status set_aside_old_work(const char *home, struct ls_error *err)
{
    glob_t found;
    ls_status rc = folder_find(home, "work-*", &found, err);
    for (size_t i = 0; rc == LS_OK && i < found.gl_pathc; i++) {
        char *left = text_format("%s/left-%s", home, basename(found.gl_pathv[i]) + strlen("work-"));
        if (rename(found.gl_pathv[i], left) != 0 && errno != ENOENT)
            rc = ls_fail(err, LS_IO, "rename %s: %m", found.gl_pathv[i]);
        free(left);
    }
    globfree(&found);
    return rc;
}

static ls_status move_in(struct claim *claim, struct fetcher *f, const char *nonce, struct ls_error *err)
{
    char *beat = path_resolve(claim->home, "beat");
    fetcher_tick(f);
    claim->work = text_format("%s/work-%s", claim->home, nonce);
    claim->beat = beat_start(beat, f->patience_ms, &f->active_ms);
    ls_status rc =
        claim->beat ? set_aside_old_work(claim->home, err) : ls_fail(err, LS_IO, "write %s: %m", beat);
    if (rc == LS_OK && mkdir(claim->work, 0777) != 0 && errno != EEXIST)
        rc = ls_fail(err, LS_IO, "make the folder %s: %m", claim->work);
    free(beat);
    return rc;
}

ls_status claim_try(struct claim *claim, struct fetcher *f, const char *version, struct ls_error *err)
{
    char nonce[NONCE_SIZE];
    random_hex(nonce, sizeof nonce);
    if (!claim->folder)
        claim->folder = text_format("%s/filling/%s", f->root, version);
    char *home = path_resolve(claim->folder, nonce);
    bool held = false;
    if (mkdir(claim->folder, 0777) == 0) {
        held = mkdir(home, 0777) == 0 || errno == EEXIST;
        claim->refusal = held || errno == ENOENT ? 0 : errno;
    } else if (errno == EEXIST) {
        held = take_over(claim, f, home);
    } else {
        claim->refusal = errno;
    }
    if (held) {
        claim->home = home;
        return move_in(claim, f, nonce, err);
    }
    free(home);
    return claim->refusal ? ls_fail(err, LS_IO, "claim %s: %s", claim->folder, strerror(claim->refusal))
                          : LS_OK;
}

bool claim_was_taken(const struct claim *claim)
{
    return claim->home && ((claim->beat && beat_is_lost(claim->beat)) || !file_exists(claim->home));
}

void claim_release(struct claim *claim, bool keep)
{
    struct ls_error err;
    beat_stop(claim->beat);
    if (claim->home && (keep || folder_remove(claim->home, &err) != LS_OK)) {
        char *vacant = path_resolve(claim->folder, VACANT);
        rename(claim->home, vacant);
        free(vacant);
    }
    if (claim->home)
        rmdir(claim->folder); /* Fails, as it should, while anyone is in it. */
    free(claim->folder);
    free(claim->home);
    free(claim->work);
    *claim = (struct claim){ 0 };
}
