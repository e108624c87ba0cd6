#include "cli/local/provenance.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/process.h"
#include "store/records.h"

enum { WORD_BYTES = 4096, COMMAND_BYTES = 32 << 10, GIT_MS = 2000, GIT_BYTES = 4096 };

char *provenance_word(const char *argument)
{
    const char *scheme_end = strstr(argument, "://"), *user = scheme_end ? scheme_end + strlen("://") : "";
    const char *at = memrchr(user, '@', strcspn(user, "/ ")),
               *colon = at ? memchr(user, ':', (size_t)(at - user)) : NULL;
    char *masked =
        colon ? text_format("%.*s:***%s", (int)(colon - argument), argument, at) : memory_string(argument);
    char *word = memory_new(WORD_BYTES, 1);
    text_copy(word, WORD_BYTES, masked);
    free(masked);
    return word;
}

static void add_quoted(struct text *line, const char *word)
{
    static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_@%+=:,./-";
    const char *quote = *word && strspn(word, plain) == strlen(word) ? "" : "'";
    text_printf(line, "%s%s", line->length ? " " : "", quote);
    for (; *word; word++)
        text_append(line, *word == '\'' ? "'\\''" : word, *word == '\'' ? 4 : 1);
    text_add(line, quote);
}

static void add_fact(struct text *records, const char *name, const char *value)
{
    store_record_fact(records, STORE_PROVENANCE, clock_wall_us(), name, value);
}

/* The start of what `git status` prints. False without git or a repository, or if it is slow. */
static bool ask_git(char report[GIT_BYTES])
{
    static const char *const argv[] = { "git",      "--no-optional-locks",  "status", "--porcelain=v2",
                                        "--branch", "--untracked-files=no", NULL };
    int output = memfd_create("git", MFD_CLOEXEC), code = 1;
    if (output < 0)
        return false;
    struct process_options options = { argv, .input = PROCESS_NULL, .output = output,
                                       .errors = PROCESS_NULL };
    pid_t pid;
    if (process_start(&options, &pid, &(struct ls_error){ 0 }) == LS_OK && !process_wait(pid, GIT_MS, &code))
        code = process_stop(pid, SIGKILL, 0);
    bool answered = code == 0 && pread(output, report, GIT_BYTES - 1, 0) > 0;
    close(output);
    return answered;
}

static void add_git_facts(struct text *records, const char *report)
{
    char valid[GIT_BYTES], *rest;
    TEXT_COPY(valid, report);
    bool dirty = false;
    for (const char *line = strtok_r(valid, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest)) {
        const char *last_word = strrchr(line, ' ');
        dirty |= *line != '#';
        if (!last_word || last_word[1] == '(') /* "(initial)" or "(detached)". */
            continue;
        if (text_starts_with(line, "# branch.oid "))
            add_fact(records, "git_commit", last_word + 1);
        if (text_starts_with(line, "# branch.head "))
            add_fact(records, "git_branch", last_word + 1);
    }
    add_fact(records, "git_dirty", dirty ? "true" : "false");
}

void provenance_collect(const char *const *argv, struct text *records)
{
    struct text line = { 0 };
    for (; *argv && line.length < COMMAND_BYTES; argv++) {
        char *word = provenance_word(*argv);
        add_quoted(&line, word);
        free(word);
    }
    text_add(&line, *argv ? " ..." : "");
    add_fact(records, "command", line.data);
    text_free(&line);
    char *folder = getcwd(NULL, 0), valid[WORD_BYTES];
    TEXT_COPY(valid, folder);
    if (folder)
        add_fact(records, "working_folder", valid);
    free(folder);
    char report[GIT_BYTES] = "";
    if (ask_git(report))
        add_git_facts(records, report);
}
