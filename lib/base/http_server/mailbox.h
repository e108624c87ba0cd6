/* Private to the server: carries calls from any thread to the server's. It lives until the server and every
 * stand-in and stream have let go of it. */
#pragma once

#include <stdatomic.h>

#include <libwebsockets.h>

struct mailbox;

struct mailbox_call {
    void (*run)(void *context);
    void *context;
    struct mailbox_call *next;
};

/* The caller holds the result. */
struct mailbox *mailbox_new(void);
struct mailbox *mailbox_hold(struct mailbox *mailbox);
void mailbox_release(struct mailbox *mailbox);

/* Whom a post wakes; NULL for nobody. */
void mailbox_set_reader(struct mailbox *mailbox, struct lws_context *reader);
/* The call is borrowed until it has begun to run. */
void mailbox_post(struct mailbox *mailbox, struct mailbox_call *call);
/* Runs what was posted. For the server's thread. */
void mailbox_collect(struct mailbox *mailbox);

/* The bytes that all streams have queued. */
atomic_size_t *mailbox_backlog(struct mailbox *mailbox);
