/* Lets the integration tests call the store as the operator does: store_tool URL ACTION [ARGUMENTS]. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "store/store.h"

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

static ls_status act(struct store *store, int count, char **words, struct ls_error *err)
{
    if (count == 1 && text_equal(words[0], "migrate"))
        return store_migrate(store, err);
    if (count == 2 && text_equal(words[0], "put"))
        return put(store, words[1], err);
    if (count == 2 && text_equal(words[0], "get"))
        return print_run(store, words[1], err);
    if (count == 5 && text_equal(words[0], "log"))
        return store_put_log(store, words[1], (int)strtol(words[2], NULL, 10),
                             (int)strtol(words[3], NULL, 10), words[4], err);
    if (count == 2 && text_equal(words[0], "revoke"))
        return store_revoke_run(store, words[1], err);
    if (count == 3 && text_equal(words[0], "grant"))
        return store_grant_run(store, words[1], words[2], err);
    if (count == 5 && text_equal(words[0], "event"))
        return store_add_event(
            store, &(struct store_event){ words[1], words[2], clock_wall_ms(), true, words[3], words[4] },
            err);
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
