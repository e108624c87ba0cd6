#include "collective/tcp_greeting.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>

#include <openssl/crypto.h>
#include <openssl/hmac.h>

#include "base/random.h"

enum { SHORTEST_SECRET = 16 };

static const char protocol[8] = "lockst1";

static bool sign(const void *key, size_t key_length, const void *data, size_t length,
                 unsigned char out[PROOF_BYTES])
{
    return HMAC(EVP_sha256(), key, (int)key_length, data, length, out, NULL) != NULL;
}

ls_status credentials_make(struct credentials *own, const struct collective_config *config,
                           struct ls_error *err)
{
    const char *name = config->name ? config->name : "";
    *own = (struct credentials){ .rank = config->rank, .size = config->size };
    if (!config->secret || strlen(config->secret) < SHORTEST_SECRET)
        return ls_fail(err, LS_INVALID, "tcp needs a secret of at least %d characters that all ranks share",
                       SHORTEST_SECRET);
    if (!sign(config->secret, strlen(config->secret), name, strlen(name), own->key))
        return ls_fail(err, LS_IO, "OpenSSL cannot compute HMAC-SHA256");
    return LS_OK;
}

/* The two sides' proofs differ, so that neither can be sent back as the other. */
static bool prove(const struct greeting *g, const struct credentials *own, bool as_caller,
                  unsigned char out[PROOF_BYTES])
{
    unsigned char transcript[1 + 2 * sizeof(struct hello)] = { as_caller };
    memcpy(transcript + 1, g->calls ? &g->ours : &g->theirs, sizeof(struct hello));
    memcpy(transcript + 1 + sizeof(struct hello), g->calls ? &g->theirs : &g->ours, sizeof(struct hello));
    return sign(own->key, sizeof own->key, transcript, sizeof transcript, out);
}

static ls_status refuse(struct greeting *g, const char *trouble)
{
    g->trouble = trouble;
    return LS_IO;
}

/* A new socket has room for all that a greeting sends. */
static bool say(const struct greeting *g, const void *data, size_t length, int flags)
{
    return send(g->fd, data, length, flags | MSG_NOSIGNAL) == (ssize_t)length;
}

/* Fills `part`, which is bytes [begin, begin + length) of this stage's message. */
static ls_status hear(struct greeting *g, void *part, size_t begin, size_t length)
{
    if (g->received >= begin + length)
        return LS_OK;
    ssize_t got = recv(g->fd, (char *)part + (g->received - begin), begin + length - g->received, 0);
    if (got == 0)
        return refuse(g, g->stage == GREETING_AWAITS_PROOF
                             ? "it turned this rank away, as it does for another secret or attempt"
                             : "it hung up");
    if (got < 0)
        return errno == EAGAIN || errno == EINTR ? LS_RETRY : LS_IO;
    g->received += got;
    return g->received == begin + length ? LS_OK : LS_RETRY;
}

static ls_status say_hello(struct greeting *g, const struct credentials *own)
{
    g->ours = (struct hello){ .size = own->size, .rank = own->rank, .lane = g->lane, .port = own->port };
    memcpy(g->ours.protocol, protocol, sizeof protocol);
    random_bytes(g->ours.nonce, sizeof g->ours.nonce);
    g->stage = GREETING_AWAITS_HELLO;
    return say(g, &g->ours, sizeof g->ours, 0) ? LS_RETRY : LS_IO;
}

static ls_status hear_hello(struct greeting *g, const struct credentials *own)
{
    const struct hello *theirs = &g->theirs;
    ls_status rc = hear(g, &g->theirs, 0, sizeof g->theirs);
    if (rc != LS_OK)
        return rc;
    if (memcmp(theirs->protocol, protocol, sizeof protocol) != 0)
        return refuse(g, "another program, or another version, answered");
    if (theirs->size != own->size || theirs->rank >= own->size || theirs->rank == own->rank ||
        theirs->lane >= LANE_COUNT || (g->calls && theirs->rank != g->peer))
        return refuse(g, "another rank, or a gang of another size, answered");
    g->stage = GREETING_AWAITS_PROOF;
    g->received = 0;
    if (g->calls)
        return prove(g, own, true, g->proof) && say(g, g->proof, PROOF_BYTES, 0) ? LS_RETRY : LS_IO;
    g->peer = theirs->rank;
    g->lane = theirs->lane;
    return LS_RETRY;
}

static ls_status hear_proof(struct greeting *g, const struct credentials *own, struct endpoint *known)
{
    unsigned char expected[PROOF_BYTES];
    ls_status rc = hear(g, g->proof, 0, PROOF_BYTES);
    if (rc != LS_OK)
        return rc;
    if (!prove(g, own, !g->calls, expected) || CRYPTO_memcmp(expected, g->proof, PROOF_BYTES) != 0)
        return refuse(g, "it does not know the secret");
    return g->calls ? hear(g, known, PROOF_BYTES, own->size * sizeof *known) : LS_OK;
}

ls_status greeting_advance(struct greeting *greeting, const struct credentials *own, struct endpoint *known)
{
    switch (greeting->stage) {
    case GREETING_CONNECTS:
        return say_hello(greeting, own);
    case GREETING_AWAITS_HELLO:
        return hear_hello(greeting, own);
    default:
        return hear_proof(greeting, own, known);
    }
}

bool greeting_accept(struct greeting *greeting, const struct credentials *own, const struct endpoint *known)
{
    return prove(greeting, own, false, greeting->proof) &&
           say(greeting, greeting->proof, PROOF_BYTES, MSG_MORE) &&
           say(greeting, known, own->size * sizeof *known, 0);
}
