#include <pthread.h>
#include <signal.h>
#include <unistd.h>

#include "tests/unit/support.h"
#include "worker/data/hdf5/sandbox.h"

static pthread_mutex_t library_lock = PTHREAD_MUTEX_INITIALIZER;

/* Answers with its process id, and then does as it was told. */
static ls_status obey(const void *context, int socket, struct ls_error *err)
{
    char order = 0;
    size_t length = 0;
    pthread_mutex_lock(&library_lock);
    if (sandbox_await(socket, NULL, &length, err) != LS_OK ||
        sandbox_receive(socket, &order, 1, err) != LS_OK ||
        sandbox_send(socket, &(pid_t){ getpid() }, sizeof(pid_t), err) != LS_OK)
        return LS_IO;
    if (order == 'c' || order == 'k')
        raise(order == 'c' ? SIGSEGV : SIGKILL);
    while (order == 'h')
        pause();
    return order == 'f' ? ls_fail(err, LS_INVALID, "%s", (const char *)context) : LS_OK;
}

static int start(const struct sandbox *sandbox, char order, pid_t *child)
{
    struct ls_error err;
    int socket = -1;
    size_t length = 0;
    assert_ok(sandbox_connect(sandbox, &socket, &err), err);
    assert_ok(sandbox_send(socket, &order, 1, &err), err);
    assert_ok(sandbox_await(socket, NULL, &length, &err), err);
    assert_ok(sandbox_receive(socket, child, sizeof *child, &err), err);
    return socket;
}

static void each_ending_is_told_apart_beside_a_held_lock_and_a_hung_job(void **state)
{
    static const struct {
        char order;
        ls_status rc;
        const char *text;
    } cases[] = {
        { 'c', LS_INVALID, "is damaged: it made the HDF5 library crash" },
        { 'k', LS_IO, "its reader was killed, probably for lack of memory" },
        { 'f', LS_INVALID, "a cause" },
        { 's', LS_OK, "" },
    };
    (void)state;
    struct sandbox sandbox;
    struct ls_error err;
    pid_t hung = 0, child = 0;
    assert_ok(sandbox_start(obey, "a cause", &sandbox, &err), err);
    pthread_mutex_lock(&library_lock);
    int waiting = start(&sandbox, 'h', &hung);
    for (size_t i = 0; i < LS_COUNT(cases); i++) {
        int socket = start(&sandbox, cases[i].order, &child);
        size_t length = 0;
        err.text[0] = '\0';
        assert_int_equal(sandbox_await(socket, NULL, &length, &err), cases[i].rc);
        assert_string_equal(err.text, cases[i].text);
        close(socket);
    }
    assert_int_equal(kill(hung, 0), 0);
    close(waiting);
    for (int waits = 0; waits < 3000 && kill(hung, 0) == 0; waits++)
        usleep(10000);
    assert_int_equal(kill(hung, 0), -1);
    pthread_mutex_unlock(&library_lock);
    sandbox_stop(&sandbox);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_ending_is_told_apart_beside_a_held_lock_and_a_hung_job),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
