/* Lets the integration tests call the store as the operator and the agent do: store_tool URL ACTION
 * [ARGUMENTS]. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "store/ingest.h"

static ls_status put(struct store *store, const char *text, struct ls_error *err)
{
    cJSON *record = NULL;
    ls_status rc = json_parse(text, strlen(text), &record, err);
    if (rc == LS_OK)
        rc = store_put_run(store, record, err);
    cJSON_Delete(record);
    return rc;
}

static ls_status print_run(struct store *store, const char *uid, struct ls_error *err)
{
    cJSON *record = NULL;
    ls_status rc = store_get_run(store, uid, &record, err);
    if (rc != LS_OK)
        return rc;
    char *text = json_print(record);
    puts(text);
    free(text);
    cJSON_Delete(record);
    return LS_OK;
}

static ls_status print_url(const char *owner_url, const char *uid, const char *password, struct ls_error *err)
{
    char *url = NULL;
    ls_status rc = store_run_url(owner_url, uid, password, &url, err);
    if (rc == LS_OK)
        fputs(url, stdout);
    free(url);
    return rc;
}

static ls_status maintain(struct store *store, int64_t keep_seconds, struct ls_error *err)
{
    ls_status rc = LS_OK;
    for (bool more = true; rc == LS_OK && more;)
        rc = store_maintain(store, keep_seconds, &more, err);
    return rc;
}

static int64_t integer(const char *word)
{
    return strtoll(word, NULL, 10);
}

/* Each line of the input is a record, or a point as "STEP MICROSECONDS VALUE NAME", or empty to end a batch.
 * The words are a stream, an attempt and a rank. Prints the stream's position. */
static ls_status send_lines(struct store *store, char **words, struct ls_error *err)
{
    struct store_span span = { words[0], (int)integer(words[1]), (int)integer(words[2]), 0, 1 };
    struct store_batch batch = { 0 };
    char *line = NULL;
    size_t capacity = 0;
    int64_t position = 0;
    ls_status rc = LS_OK;
    for (ssize_t length; rc == LS_OK && (length = getline(&line, &capacity, stdin)) > 0;) {
        if (line[0] == '{') {
            store_batch_add_records(&batch, line, (size_t)length);
        } else if (length > 1) {
            char *rest;
            line[length - 1] = '\0';
            int64_t step = strtoll(line, &rest, 10), time_us = strtoll(rest, &rest, 10);
            double value = strtod(rest, &rest);
            store_batch_add_point(&batch, rest + 1, step, time_us, value);
        } else {
            rc = store_ingest(store, &span, &batch, &position, err);
            span.after = span.through++;
            store_batch_free(&batch);
        }
    }
    printf("%" PRId64 "\n", position);
    store_batch_free(&batch);
    free(line);
    return rc;
}

/* Sends random values, as if each series reported once a second. The words are a prefix for the names, the
 * number of series, the steps in a batch, the number of batches, and "stay" or "reconnect". */
static ls_status fill(struct store *store, char **words, struct ls_error *err)
{
    int64_t series = integer(words[1]), steps = integer(words[2]), batches = integer(words[3]);
    int64_t start_us = clock_wall_us(), position;
    unsigned short seed[3] = { 1, 2, 3 };
    ls_status rc = LS_OK;
    for (int64_t number = 0; rc == LS_OK && number < batches; number++) {
        struct store_batch batch = { 0 };
        for (int64_t i = 0; i < steps * series; i++) {
            char name[64];
            int64_t step = number * steps + i / series;
            snprintf(name, sizeof name, "%s%" PRId64, words[0], i % series);
            store_batch_add_point(&batch, name, step, start_us + step * 1000000 + nrand48(seed) % 1000,
                                  erand48(seed));
        }
        rc = store_ingest(store, &(struct store_span){ words[0], 0, 0, number, number + 1 }, &batch,
                          &position, err);
        store_batch_free(&batch);
        if (text_equal(words[4], "reconnect"))
            store_disconnect(store);
    }
    return rc;
}

static ls_status act(struct store *store, int count, char **words, struct ls_error *err)
{
    if (count == 1 && text_equal(words[0], "migrate"))
        return store_migrate(store, err);
    if (count == 2 && text_equal(words[0], "put"))
        return put(store, words[1], err);
    if (count == 2 && text_equal(words[0], "get"))
        return print_run(store, words[1], err);
    if (count == 5 && text_equal(words[0], "log"))
        return store_put_log(store, words[1], (int)integer(words[2]), (int)integer(words[3]), words[4], err);
    if (count == 2 && text_equal(words[0], "revoke"))
        return store_revoke_run(store, words[1], err);
    if (count == 3 && text_equal(words[0], "grant"))
        return store_grant_run(store, words[1], words[2], err);
    if (count == 5 && text_equal(words[0], "event"))
        return store_add_event(
            store, &(struct store_event){ words[1], words[2], clock_wall_ms(), true, words[3], words[4] },
            err);
    if (count == 2 && text_equal(words[0], "maintain"))
        return maintain(store, integer(words[1]), err);
    if (count == 4 && text_equal(words[0], "send"))
        return send_lines(store, words + 1, err);
    if (count == 6 && text_equal(words[0], "fill"))
        return fill(store, words + 1, err);
    return ls_fail(err, LS_INVALID, "unknown action");
}

int main(int argc, char **argv)
{
    if (argc < 3)
        return 2;
    struct ls_error err;
    struct store *store = store_new(argv[1]);
    ls_status rc = argc == 5 && text_equal(argv[2], "url") ? print_url(argv[1], argv[3], argv[4], &err)
                                                           : act(store, argc - 2, argv + 2, &err);
    if (rc != LS_OK)
        fprintf(stderr, "%s\n", err.text);
    store_free(store);
    return ls_exit_status(rc);
}
