/* Private to the server: carries deferred replies from any thread to the server's. It lives until the server
 * and every stand-in have let go of it. */
#pragma once

#include "base/http_server/exchange.h"

struct mailbox;

/* The caller holds the result. */
struct mailbox *mailbox_new(void);
struct mailbox *mailbox_hold(struct mailbox *mailbox);
void mailbox_release(struct mailbox *mailbox);

/* Whom a post wakes; NULL for nobody. */
void mailbox_set_reader(struct mailbox *mailbox, struct lws_context *reader);
/* Takes over the stand-in, and releases its hold. */
void mailbox_post(struct mailbox *mailbox, struct http_exchange *stand_in);
/* Settles what was posted. For the server's thread. */
void mailbox_collect(struct mailbox *mailbox);
