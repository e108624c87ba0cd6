#include "cli/database.h"

#include <fcntl.h>
#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/files.h"
#include "base/memory.h"
#include "base/process.h"
#include "cli/local/ledger.h"
#include "cli/postgres_keeper.h"

enum { START_TIMEOUT_MS = 180000, STOP_TIMEOUT_MS = 30000, POLL_MS = 3 };

struct database {
    char *url;
    struct store *store;
    /* The rest is for the private server. */
    char *folder;
    int users_lock, server_folder;
    pid_t keeper; /* 0 unless this command started it. */
};

static const char *variable(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

static char *home_path(void)
{
    const char *chosen = variable("LOCKSTEP_HOME"), *data = variable("XDG_DATA_HOME"),
               *home = variable("HOME");
    if (chosen)
        return memory_string(chosen);
    if (data && data[0] == '/')
        return path_resolve(data, "lockstep");
    const struct passwd *user = home ? NULL : getpwuid(geteuid());
    if (user)
        home = user->pw_dir;
    return home ? path_resolve(home, ".local/share/lockstep") : NULL;
}

ls_status home_folder(char **out, struct ls_error *err)
{
    char *path = home_path();
    if (!path)
        return ls_fail(err, LS_INVALID, "there is no home folder: set LOCKSTEP_HOME");
    ls_status rc = folder_make(path, 0700, err);
    if (rc == LS_OK && !(*out = realpath(path, NULL)))
        rc = ls_fail(err, LS_IO, "%s: %m", path);
    free(path);
    return rc;
}

static ls_status open_inside(const struct database *database, const char *name, int flags, int *fd,
                             struct ls_error *err)
{
    char *path = path_resolve(database->folder, name);
    *fd = open(path, flags | O_CLOEXEC, 0600);
    ls_status rc = *fd < 0 ? ls_fail(err, LS_IO, "%s: %m", path) : LS_OK;
    free(path);
    return rc;
}

static char *private_url(const char *socket_folder, int descriptor)
{
    /* A socket's path is short, and libpq splits hosts at commas. The descriptor is another way there, also
     * for this command's children. */
    size_t room = sizeof((struct sockaddr_un *)NULL)->sun_path - sizeof "/.s.PGSQL." KEEPER_PORT;
    char *host = strlen(socket_folder) <= room && !strchr(socket_folder, ',')
                     ? memory_string(socket_folder)
                     : text_format("/proc/%d/fd/%d", getpid(), descriptor);
    struct text url = { 0 };
    store_url_add(&url, "host", host);
    /* Spelled out, so that the user's PG* variables, which are meant for another server, do not apply. */
    text_add(&url, " hostaddr='' options='' port=" KEEPER_PORT " dbname=postgres user=" KEEPER_OWNER
                   " sslmode=disable gssencmode=disable channel_binding=disable target_session_attrs=any");
    free(host);
    return text_release(&url);
}

static ls_status open_folder(struct database *database, struct ls_error *err)
{
    char *home;
    ls_status rc = home_folder(&home, err);
    if (rc != LS_OK)
        return rc;
    database->folder = path_resolve(home, "postgres");
    char *server = path_resolve(database->folder, KEEPER_SERVER_FOLDER);
    rc = folder_make(server, 0700, err);
    if (rc == LS_OK)
        rc = open_inside(database, KEEPER_SERVER_FOLDER, O_RDONLY | O_DIRECTORY, &database->server_folder,
                         err);
    if (rc == LS_OK)
        rc = open_inside(database, KEEPER_USERS_LOCK, O_RDWR | O_CREAT, &database->users_lock, err);
    if (rc == LS_OK)
        database->url = private_url(server, database->server_folder);
    free(server);
    free(home);
    return rc;
}

static ls_status fail_with_log(const struct database *database, struct ls_error *err)
{
    char tail[512] = "";
    int log;
    if (open_inside(database, KEEPER_LOG, O_RDONLY, &log, err) != LS_OK)
        return ls_wrap(err, LS_IO, "the private Postgres did not start");
    off_t start = LS_MAX(lseek(log, 0, SEEK_END) - (off_t)sizeof tail + 1, 0);
    ssize_t length = pread(log, tail, sizeof tail - 1, start);
    close(log);
    if (length > 0 && tail[length - 1] == '\n')
        tail[length - 1] = '\0';
    const char *whole_lines = start > 0 && strchr(tail, '\n') ? strchr(tail, '\n') + 1 : tail;
    return ls_fail(err, LS_IO, "the private Postgres did not start. %s/" KEEPER_LOG " ends:\n%s",
                   database->folder, whole_lines);
}

static ls_status start_unless_running(struct database *database, struct ls_error *err)
{
    int lock, code;
    if (database->keeper) {
        if (!process_wait(database->keeper, 0, &code))
            return LS_OK;
        database->keeper = 0;
        return fail_with_log(database, err);
    }
    ls_status rc = open_inside(database, KEEPER_SERVER_LOCK, O_RDWR | O_CREAT, &lock, err);
    if (rc != LS_OK)
        return rc;
    if (lock_take(lock, F_WRLCK, false))
        rc = keeper_start(database->folder, lock, &database->keeper, err);
    close(lock);
    return rc;
}

static ls_status join_private_server(struct database *database, struct ls_error *err)
{
    int64_t started_ms = clock_monotonic_ms();
    ls_error_set(err, "cannot lock " KEEPER_USERS_LOCK);
    for (int64_t waited_ms = 0; waited_ms < START_TIMEOUT_MS; waited_ms = clock_monotonic_ms() - started_ms) {
        /* The lock is refused while a server that had no users is stopping. */
        if (lock_take(database->users_lock, F_RDLCK, false)) {
            ls_status rc = start_unless_running(database, err);
            if (rc == LS_OK)
                rc = store_connect(database->store, err);
            if (rc != LS_RETRY)
                return rc;
            /* It may have come up just now. If not, waiting cannot help. */
            if (!store_is_away(database->store))
                return store_connect(database->store, err);
        }
        clock_sleep_ms(POLL_MS + waited_ms / 50);
    }
    return ls_wrap(err, LS_RETRY, "the private Postgres in %s did not answer", database->folder);
}

/* The last command waits for the server's end, so that nothing is left running when it returns. */
static void leave_private_server(struct database *database)
{
    struct ls_error ignored;
    int server_lock, code;
    lock_take(database->users_lock, F_UNLCK, false);
    if (open_inside(database, KEEPER_SERVER_LOCK, O_RDWR, &server_lock, &ignored) != LS_OK)
        return;
    int64_t deadline_ms = clock_monotonic_ms() + STOP_TIMEOUT_MS;
    while (lock_holder(database->users_lock) != F_RDLCK && clock_monotonic_ms() < deadline_ms) {
        if (lock_holder(server_lock) == F_UNLCK) {
            if (database->keeper)
                process_wait(database->keeper, 1000, &code);
            break;
        }
        clock_sleep_ms(POLL_MS);
    }
    close(server_lock);
}

static void settle_abandoned_runs(struct store *store)
{
    char *home = home_path();
    if (home)
        ledger_sweep(home, store);
    free(home);
}

ls_status database_open(struct database **out, struct ls_error *err)
{
    struct database *database = memory_new(1, sizeof *database);
    database->users_lock = database->server_folder = -1;
    const char *external = variable("LOCKSTEP_DATABASE_URL");
    ls_status rc = LS_OK;
    if (external)
        database->url = memory_string(external);
    else
        rc = open_folder(database, err);
    if (rc == LS_OK)
        database->store = store_new(database->url);
    if (rc == LS_OK && !external)
        rc = join_private_server(database, err);
    if (rc == LS_OK)
        rc = store_migrate(database->store, err);
    if (rc != LS_OK) {
        rc = external ? ls_wrap(err, rc, "LOCKSTEP_DATABASE_URL") : rc;
        database_close(database);
        return rc;
    }
    settle_abandoned_runs(database->store);
    *out = database;
    return LS_OK;
}

void database_close(struct database *database)
{
    if (!database)
        return;
    store_free(database->store);
    if (database->users_lock >= 0) {
        leave_private_server(database);
        close(database->users_lock);
    }
    if (database->server_folder >= 0)
        close(database->server_folder);
    free(database->folder);
    free(database->url);
    free(database);
}

struct store *database_store(struct database *database)
{
    return database->store;
}

const char *database_url(const struct database *database)
{
    return database->url;
}
