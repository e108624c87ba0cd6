/* What only tcp has: addresses, names and the secret. Everything stays on loopback. */
#include "base/clock.h"
#include "collective/tcp_greeting.h"
#include "ranks.h"

enum { MOST = 4, SILENT_VISITORS = 100 };

static struct {
    char addresses[256];
    int reserved[MOST];
    in_port_t ports[MOST];
    const char *message;
} scene;

/* A socket that is bound and does not listen keeps the port from others, and lets a rank have it. */
static void reserve(int rank, const char *host)
{
    bool v6 = *host == '[';
    struct sockaddr_in four = { AF_INET, .sin_addr = { htonl(INADDR_LOOPBACK) } };
    struct sockaddr_in6 six = { AF_INET6, .sin6_addr = IN6ADDR_LOOPBACK_INIT };
    struct sockaddr *address = v6 ? (struct sockaddr *)&six : (struct sockaddr *)&four;
    socklen_t length = v6 ? sizeof six : sizeof four;
    int fd = scene.reserved[rank] = socket(address->sa_family, SOCK_STREAM, 0);
    bool bound = fd >= 0 && bind(fd, address, length) == 0;
    if (v6 && !bound)
        skip();
    require(bound && getsockname(fd, address, &length) == 0);
    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int));
    scene.ports[rank] = v6 ? six.sin6_port : four.sin_port;
    size_t used = rank ? strlen(scene.addresses) : 0;
    snprintf(scene.addresses + used, sizeof scene.addresses - used, "%s%s:%d", rank ? "," : "", host,
             ntohs(scene.ports[rank]));
}

static void run_at(const char *const *hosts, struct gang gang)
{
    int size = (int)strlen(gang.hosts);
    for (int rank = 0; rank < size; rank++)
        reserve(rank, hosts[rank]);
    gang.transport = "tcp";
    gang.addresses = scene.addresses;
    gang_run(&gang);
    for (int rank = 0; rank < size; rank++)
        close(scene.reserved[rank]);
}

static const char *const literal[] = { "127.0.0.1", "127.0.0.1", "127.0.0.1" };

static void sum_something(struct collective *c)
{
    check_all_reduce(c, rank_buffer(c, 5000, BUFFER_PER_RANK), 5000, 0);
}

static void ranks_meet_at_addresses_without_a_folder(void **state)
{
    (void)state;
    run_at((const char *[]){ "localhost", "127.0.0.1", "a.localhost" },
           (struct gang){ .hosts = "abc", .body = sum_something });
}

static void ranks_meet_over_ipv6(void **state)
{
    (void)state;
    run_at((const char *[]){ "[::1]", "[::1]", "[::1]" },
           (struct gang){ .hosts = "abc", .body = sum_something });
}

static void forget_names(int rank)
{
    (void)rank;
    stale_names = true;
}

static void one_name_that_resolves_is_enough(void **state)
{
    (void)state;
    for (int first = 0; first < MOST; first++) {
        const char *hosts[MOST] = { "a.localhost", "b.localhost", "c.localhost", "d.localhost" };
        hosts[first] = "first.localhost";
        run_at(hosts, (struct gang){ .hosts = "abcd", .prepare = forget_names, .body = sum_something });
    }
}

static void expect_message(int rank, ls_status rc)
{
    (void)rank;
    expect(rc == LS_PEER && strstr(rank_error.text, scene.message));
}

static void a_name_that_is_missing_is_reported(void **state)
{
    (void)state;
    scene.message = "rank 1 did not arrive within 1 s, at b.localhost (Name or service not known)";
    run_at((const char *[]){ "a.localhost", "b.localhost" },
           (struct gang){
               .hosts = "a-", .open_timeout_ms = 1000, .prepare = forget_names, .refused = expect_message });
}

static int visit_first_rank(void)
{
    struct sockaddr_in address = { AF_INET, scene.ports[0], .sin_addr = { htonl(INADDR_LOOPBACK) } };
    for (;; clock_sleep_ms(5)) {
        int fd = socket(AF_INET, SOCK_STREAM, 0);
        expect(fd >= 0);
        if (connect(fd, (struct sockaddr *)&address, sizeof address) == 0)
            return fd;
        close(fd);
    }
}

/* Greets rank 0 as rank 1 of a gang of two. */
static ls_status greet(const char *secret, const char *name)
{
    struct credentials own;
    struct collective_config config = { 1, 2, .secret = secret, .name = name };
    expect(credentials_make(&own, &config, &rank_error) == LS_OK);
    struct greeting greeting = { .fd = visit_first_rank(), .calls = true };
    struct endpoint known[2];
    ls_status rc;
    while ((rc = greeting_advance(&greeting, &own, known)) == LS_RETRY)
        continue;
    expect(greeting.stage == GREETING_AWAITS_PROOF && greeting.received == 0);
    close(greeting.fd);
    return rc;
}

static void send_outsiders_first(int rank)
{
    if (rank == 0)
        return;
    expect(greet("the secret of another run", GANG_NAME) == LS_IO);
    expect(greet(GANG_SECRET, "an earlier attempt") == LS_IO);
    static const char request[] = "GET /metrics HTTP/1.1\r\nHost: localhost\r\n\r\n";
    expect(write(visit_first_rank(), request, sizeof request) > 0);
    close(visit_first_rank());
    for (int i = 0; i < SILENT_VISITORS; i++)
        visit_first_rank();
}

static void outsiders_are_turned_away_and_disturb_nobody(void **state)
{
    (void)state;
    run_at(literal, (struct gang){ .hosts = "ab", .prepare = send_outsiders_first, .body = sum_something });
}

/* Stands at rank 0's address, and answers a caller's proof with that same proof. */
static void echo_as_first_rank(int rank)
{
    if (rank > 0)
        return;
    struct hello hello;
    unsigned char proof[PROOF_BYTES + 2 * sizeof(struct endpoint)] = { 0 };
    expect(listen(scene.reserved[0], 1) == 0);
    int fd = accept(scene.reserved[0], NULL, NULL);
    expect(recv(fd, &hello, sizeof hello, MSG_WAITALL) == sizeof hello);
    hello.rank = 0;
    expect(write(fd, &hello, sizeof hello) > 0 && recv(fd, proof, PROOF_BYTES, MSG_WAITALL) == PROOF_BYTES);
    expect(write(fd, proof, sizeof proof) > 0);
    pause();
}

static void a_listener_without_the_secret_is_not_believed(void **state)
{
    (void)state;
    scene.message = "it does not know the secret";
    run_at(literal, (struct gang){ .hosts = "ab",
                                   .open_timeout_ms = 2000,
                                   .prepare = echo_as_first_rank,
                                   .refused = expect_message,
                                   .casualties = 1 });
}

static void disagree_on_the_count(struct collective *c)
{
    struct collective_buffer *buffer = rank_buffer(c, 100, BUFFER_PER_RANK);
    expect(collective_all_reduce(c, buffer, 50 + collective_rank(c), &rank_error) == LS_INVALID);
    expect(strstr(rank_error.text, "the same calls"));
}

static void calls_that_differ_are_an_error(void **state)
{
    (void)state;
    run_at(literal, (struct gang){ .hosts = "ab", .body = disagree_on_the_count });
}

static void sum_through_tiny_buffers(struct collective *c)
{
    for (int fd = 3; fd < 64; fd++)
        setsockopt(fd, SOL_SOCKET, SO_SNDBUF, &(int){ 32768 }, sizeof(int));
    check_all_reduce(c, rank_buffer(c, 300000, BUFFER_PER_RANK), 300000, 0);
}

static void full_socket_buffers_do_not_deadlock(void **state)
{
    (void)state;
    run_at(literal, (struct gang){ .hosts = "ab", .body = sum_through_tiny_buffers });
    run_at(literal, (struct gang){ .hosts = "abc", .body = sum_through_tiny_buffers });
}

static void bad_addresses_and_secrets_are_refused(void **state)
{
    (void)state;
    static const char *const addresses[] = { "",
                                             "localhost:1",
                                             "localhost:1,localhost:2,localhost:3",
                                             "localhost:1,localhost",
                                             "localhost:1,:2",
                                             "::1:1,::1:2",
                                             "localhost:1,localhost:65536",
                                             "{rank}.localhost",
                                             "{rank}.localhost:1,localhost:2" };
    struct collective_config config = { 0, 2, "tcp", .secret = GANG_SECRET };
    struct collective *c = NULL;
    for (size_t i = 0; i < LS_COUNT(addresses); i++) {
        config.addresses = addresses[i];
        assert_int_equal(collective_open(&config, &c, &rank_error), LS_INVALID);
        assert_contains(rank_error.text, "HOST:PORT");
    }
    config.secret = "short";
    assert_int_equal(collective_open(&config, &c, &rank_error), LS_INVALID);
    assert_contains(rank_error.text, "needs a secret");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ranks_meet_at_addresses_without_a_folder),
        cmocka_unit_test(ranks_meet_over_ipv6),
        cmocka_unit_test(one_name_that_resolves_is_enough),
        cmocka_unit_test(a_name_that_is_missing_is_reported),
        cmocka_unit_test(outsiders_are_turned_away_and_disturb_nobody),
        cmocka_unit_test(a_listener_without_the_secret_is_not_believed),
        cmocka_unit_test(calls_that_differ_are_an_error),
        cmocka_unit_test(full_socket_buffers_do_not_deadlock),
        cmocka_unit_test(bad_addresses_and_secrets_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
