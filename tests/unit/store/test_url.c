#include "tests/unit/support.h"

#include "store/store.h"

static void a_runs_url_keeps_the_server_and_drops_the_owner(void **state)
{
    static const struct {
        const char *owner, *expected;
    } cases[] = {
        { "postgresql://owner:hush@db:6432/runs?sslmode=verify-full&sslrootcert=/ca&sslkey=/key&passfile=/"
          "p\n",
          "host='db' port='6432' dbname='runs' sslmode='verify-full' sslrootcert='/ca'" },
        { "postgres://owner:hush@[::1]", "host='::1' dbname='owner'" },
        { "host='/a b/it\\'s' dbname=d password=hush", "host='/a b/it\\'s' dbname='d'" },
    };
    (void)state;
    unsetenv("PGDATABASE");
    for (size_t i = 0; i < LS_COUNT(cases); i++) {
        struct ls_error err;
        char *url;
        assert_ok(store_run_url(cases[i].owner, "u-1", "a'\\", &url, &err), err);
        char *expected = text_format("%s user='lockstep_run_u-1' password='a\\'\\\\'", cases[i].expected);
        assert_string_equal(url, expected);
        free(expected);
        free(url);
    }
}

static void what_cannot_name_a_login_is_refused(void **state)
{
    struct ls_error err;
    char *url = NULL, uid[52] = "";
    (void)state;
    assert_int_equal(store_run_url("owner:hush@db", "u", "p", &url, &err), LS_INVALID);
    assert_null(strstr(err.text, "hush"));
    memset(uid, 'u', sizeof uid - 1);
    assert_int_equal(store_run_url("host=db", uid, "p", &url, &err), LS_INVALID);
    assert_contains(err.text, "too long");
}

static void a_missing_server_may_come_later(void **state)
{
    struct text url = { 0 };
    struct ls_error err;
    store_url_add(&url, "host", *state);
    struct store *store = store_new(url.data);
    assert_int_equal(store_migrate(store, &err), LS_RETRY);
    assert_true(store_is_away(store));
    store_free(store);
    text_free(&url);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_runs_url_keeps_the_server_and_drops_the_owner),
        cmocka_unit_test(what_cannot_name_a_login_is_refused),
        scratch_test(a_missing_server_may_come_later),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
