#include "worker/data/paths.h"

#include <dirent.h>
#include <errno.h>
#include <glob.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/files.h"
#include "base/memory.h"

/* Spark and Hadoop leave these beside the data. */
static bool is_clutter(const char *name)
{
    return name[0] == '.' || text_equal(name, "_SUCCESS") || text_starts_with(name, "_committed_") ||
           text_starts_with(name, "_started_");
}

static ls_status add_file(struct paths *paths, const char *path, struct ls_error *err)
{
    if (paths->count == PATHS_MOST_FILES)
        return ls_fail(err, LS_INVALID, "%s: more than the limit of %d files", path, PATHS_MOST_FILES);
    paths->items = memory_resize(paths->items, paths->count + 1, sizeof *paths->items);
    paths->items[paths->count++] = memory_string(path);
    return LS_OK;
}

static ls_status add_path(struct paths *paths, const char *path, struct ls_error *err)
{
    DIR *listing = opendir(path);
    if (!listing)
        return errno == ENOTDIR ? add_file(paths, path, err) : ls_fail(err, LS_INVALID, "%s: %m", path);
    ls_status rc = LS_OK;
    while (rc == LS_OK) {
        errno = 0;
        const struct dirent *entry = readdir(listing);
        if (!entry) {
            rc = errno ? ls_fail(err, LS_IO, "%s: %m", path) : LS_OK;
            break;
        }
        if (is_clutter(entry->d_name) || text_equal(entry->d_name, "lost+found"))
            continue;
        char *file = path_resolve(path, entry->d_name);
        struct stat info;
        if (stat(file, &info) == 0 && S_ISDIR(info.st_mode))
            rc = ls_fail(err, LS_INVALID,
                         "%s: is a folder within the data's folder; choose files with a glob", file);
        else
            rc = add_file(paths, file, err);
        free(file);
    }
    closedir(listing);
    return rc;
}

static ls_status add_matches(struct paths *paths, const char *folder, const char *path, struct ls_error *err)
{
    struct text literal = { 0 }; /* Only `path` is a pattern. */
    for (const char *at = folder; *at; at++)
        text_printf(&literal, "%s%c", strchr("*?[{\\", *at) ? "\\" : "", *at);
    char *pattern = path_resolve(literal.data ? literal.data : ".", path);
    glob_t found = { 0 };
    int code = glob(pattern, GLOB_NOSORT | GLOB_BRACE, NULL, &found);
    ls_status rc = code && code != GLOB_NOMATCH ? ls_fail(err, LS_IO, "%s: %m", pattern) : LS_OK;
    for (size_t i = 0; rc == LS_OK && i < found.gl_pathc; i++)
        if (!is_clutter(basename(found.gl_pathv[i])))
            rc = add_path(paths, found.gl_pathv[i], err);
    globfree(&found);
    free(pattern);
    text_free(&literal);
    return rc;
}

static int compare(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

ls_status paths_expand(const char *folder, const char *path, struct paths *out, struct ls_error *err)
{
    size_t scheme = strcspn(path, ":/");
    if (text_starts_with(path + scheme, "://")) /* The rest may hold a password. */
        return ls_fail(err, LS_INVALID,
                       "%.*s:// URLs are not supported: put the files on the volume (see lockstep cp) and "
                       "give their path",
                       (int)scheme, path);
    char *whole = path_resolve(folder, path);
    bool pattern = strpbrk(path, "*?[{") && !file_exists(whole);
    ls_status rc = pattern ? add_matches(out, folder, path, err) : add_path(out, whole, err);
    if (rc == LS_OK && out->count == 0)
        rc = ls_fail(err, LS_INVALID, "%s: %s", whole,
                     pattern ? "no file matches" : "the folder has no files");
    if (rc == LS_OK)
        qsort(out->items, out->count, sizeof *out->items, compare);
    free(whole);
    return rc;
}

void paths_free(struct paths *paths)
{
    for (size_t i = 0; i < paths->count; i++)
        free(paths->items[i]);
    free(paths->items);
    *paths = (struct paths){ 0 };
}
