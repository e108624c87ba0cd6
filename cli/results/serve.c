#include <ctype.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/files.h"
#include "base/heap.h"
#include "base/log.h"
#include "cli/command.h"
#include "cli/home/backlog.h"
#include "cli/home/database.h"
#include "dashboard/api/server.h"

#define DEFAULT_LISTEN "127.0.0.1:7580"
#define TOKEN_VARIABLE "LOCKSTEP_SERVE_TOKEN"

enum { CHECK_MS = 500, STARTING_CHECK_MS = 20, MOST_TOKEN_BYTES = 1024 };

static atomic_bool stopping;

static void on_signal(int number)
{
    (void)number;
    stopping = true;
}

static bool is_stopping(void *context)
{
    (void)context;
    return stopping;
}

/* The caller frees *address, also after a failure. */
static ls_status read_listen(const char *listen, char **address, int *port, struct ls_error *err)
{
    const char *colon = strrchr(listen, ':');
    int64_t number;
    if (!colon || colon == listen || !text_to_integer(colon + 1, 0, 65535, &number))
        return ls_fail(err, LS_INVALID, "--listen takes HOST:PORT, such as " DEFAULT_LISTEN ", not \"%s\"",
                       listen);
    int brackets = listen[0] == '[' && colon[-1] == ']';
    bool localhost = text_starts_with(listen, "localhost:");
    *address = localhost ? text_format("127.0.0.1")
                         : text_format("%.*s", (int)(colon - listen) - 2 * brackets, listen + brackets);
    *port = (int)number;
    return LS_OK;
}

/* Leaves `token` empty if there is none. An editor's line end and byte order mark are no part of it. */
static ls_status read_token(const char *path, struct text *token, struct ls_error *err)
{
    const char *variable = getenv(TOKEN_VARIABLE);
    text_add(token, !path && variable ? variable : "");
    ls_status rc = path ? file_read(path, MOST_TOKEN_BYTES, token, err) : LS_OK;
    if (rc != LS_OK || (!path && token->length == 0))
        return rc;
    text_consume(token, text_starts_with(token->data, "\xef\xbb\xbf") ? 3 : 0);
    text_consume(token, strspn(token->data, " \t\r\n"));
    while (token->length > 0 && isspace((unsigned char)token->data[token->length - 1]))
        token->data[--token->length] = '\0';
    bool printable = token->length > 0 && token->length <= MOST_TOKEN_BYTES;
    for (size_t i = 0; i < token->length; i++)
        printable &= isgraph((unsigned char)token->data[i]) != 0;
    if (!printable)
        return ls_fail(err, LS_INVALID, "%s: the token must be 1 to %d ASCII characters, without spaces",
                       path ? path : TOKEN_VARIABLE, MOST_TOKEN_BYTES);
    return LS_OK;
}

static ls_status check_settings(const struct api_settings *settings, struct ls_error *err)
{
    for (size_t i = 0; i < settings->hosts->count; i++) {
        const char *host = settings->hosts->items[i], *colon = strchr(host, ':');
        if (!*host || strpbrk(host, "/*[, ") || (colon && !strchr(colon + 1, ':')))
            return ls_fail(err, LS_INVALID,
                           "--allow-host takes one name or address, without a port, not \"%s\"", host);
    }
    if (!settings->token && !api_is_loopback(settings->address))
        return ls_fail(err, LS_INVALID,
                       "%s is not a loopback address, so a token is needed: set " TOKEN_VARIABLE
                       " or give --token-file",
                       settings->address);
    return LS_OK;
}

/* Like any command, waits for the private server, and stores what local runs have left for it. */
static ls_status await_private(struct database *database, struct ls_error *err)
{
    ls_status rc;
    while ((rc = database_check(database, err)) == LS_RETRY && !stopping)
        clock_sleep_ms(STARTING_CHECK_MS);
    char *home = NULL;
    if (rc == LS_OK && (rc = home_folder(&home, err)) == LS_OK)
        backlog_store_in_passing(home, database);
    free(home);
    return stopping ? LS_OK : rc;
}

static void print_url(const char *address, int port)
{
    if (text_equal(address, "0.0.0.0") || text_equal(address, "::"))
        address = "localhost";
    bool v6 = strchr(address, ':');
    printf("http://%s%s%s:%d/\n", v6 ? "[" : "", address, v6 ? "]" : "", port);
    fflush(stdout);
}

/* Logs each change. `trouble` is the last failure, or empty. */
static void look_after(struct database *database, struct api_server *server, struct ls_error *trouble)
{
    struct ls_error err;
    bool available = database_check(database, &err) == LS_OK;
    api_server_set_database(server, available);
    if (available && *trouble->text)
        log_info("the database is available");
    else if (!available && !stopping && !text_equal(err.text, trouble->text))
        log_warning("waiting for the database: %s", err.text);
    TEXT_COPY(trouble->text, available ? "" : err.text);
}

static ls_status serve(struct api_settings *settings, struct ls_error *err)
{
    struct database *database;
    struct api_server *server = NULL;
    heap_keep_small();
    ls_status rc = database_new(&database, err);
    if (rc != LS_OK)
        return rc;
    settings->database_url = database_url(database);
    store_abandon_when(database_store(database), is_stopping, NULL);
    if (database_is_private(database))
        rc = await_private(database, err);
    int port = 0;
    if (rc == LS_OK)
        rc = api_server_start(settings, &server, &port, err);
    struct ls_error trouble = { "" };
    for (bool first = true; rc == LS_OK && !stopping; first = false) {
        look_after(database, server, &trouble);
        if (first) /* Only now, so that whoever waits for the URL is not told that the database is away. */
            print_url(settings->address, port);
        heap_tidy();
        clock_sleep_ms(stopping ? 0 : CHECK_MS);
    }
    api_server_stop(server);
    database_close(database);
    return rc;
}

static ls_status run_serve(int argc, char **argv, struct ls_error *err)
{
    const char *listen = DEFAULT_LISTEN, *token_file = NULL;
    struct option_list hosts = { 0 };
    const struct option_spec options[] = {
        { .name = "listen", .text = &listen },
        { .name = "token-file", .text = &token_file },
        { .name = "allow-host", .list = &hosts },
        { 0 },
    };
    struct api_settings settings = { .hosts = &hosts };
    struct text token = { 0 };
    char *address = NULL;
    ls_status rc = options_parse(argc, argv, options, NULL, err);
    if (rc == LS_OK)
        rc = read_listen(listen, &address, &settings.port, err);
    if (rc == LS_OK)
        rc = read_token(token_file, &token, err);
    settings.address = address;
    settings.token = token.length > 0 ? token.data : NULL;
    if (rc == LS_OK)
        rc = check_settings(&settings, err);
    log_set_name("serve");
    const struct sigaction stop = { .sa_handler = on_signal, .sa_flags = SA_RESTART };
    sigaction(SIGINT, &stop, NULL);
    sigaction(SIGTERM, &stop, NULL);
    if (rc == LS_OK)
        rc = serve(&settings, err);
    text_free(&token);
    free(address);
    return rc;
}

const struct command command_serve = {
    .name = "serve",
    .summary = "Serve the live page and the read API",
    .help = "Usage: lockstep serve [--listen HOST:PORT] [--token-file FILE] [--allow-host NAME]...\n\n"
            "Prints its URL, and serves until it is interrupted. It needs only the database.\n\n"
            "  --listen HOST:PORT   the default is " DEFAULT_LISTEN "; port 0 takes any free one\n"
            "  --token-file FILE    the token that clients must send; else $" TOKEN_VARIABLE ".\n"
            "                       It is required on any address but loopback\n"
            "  --allow-host NAME    a name by which clients reach the server, besides localhost\n"
            "                       and HOST; may be repeated\n\n"
            "Examples:\n"
            "  lockstep serve --listen 127.0.0.1:9000\n",
    .run = run_serve,
};
