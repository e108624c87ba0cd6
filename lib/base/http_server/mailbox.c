#include "base/http_server/mailbox.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "base/memory.h"

struct mailbox {
    atomic_int holders;
    pthread_mutex_t lock; /* For what follows. */
    struct lws_context *reader;
    struct http_exchange *posted;
};

struct mailbox *mailbox_new(void)
{
    struct mailbox *mailbox = memory_new(1, sizeof *mailbox);
    pthread_mutex_init(&mailbox->lock, NULL);
    return mailbox_hold(mailbox);
}

struct mailbox *mailbox_hold(struct mailbox *mailbox)
{
    mailbox->holders++;
    return mailbox;
}

void mailbox_release(struct mailbox *mailbox)
{
    if (--mailbox->holders > 0)
        return;
    mailbox_collect(mailbox); /* Every connection is gone, so this only frees. */
    pthread_mutex_destroy(&mailbox->lock);
    free(mailbox);
}

void mailbox_set_reader(struct mailbox *mailbox, struct lws_context *reader)
{
    pthread_mutex_lock(&mailbox->lock);
    mailbox->reader = reader;
    pthread_mutex_unlock(&mailbox->lock);
}

void mailbox_post(struct mailbox *mailbox, struct http_exchange *stand_in)
{
    pthread_mutex_lock(&mailbox->lock);
    stand_in->next = mailbox->posted;
    mailbox->posted = stand_in;
    if (mailbox->reader && !stand_in->next)
        lws_cancel_service(mailbox->reader);
    pthread_mutex_unlock(&mailbox->lock);
    mailbox_release(mailbox);
}

void mailbox_collect(struct mailbox *mailbox)
{
    pthread_mutex_lock(&mailbox->lock);
    struct http_exchange *posted = mailbox->posted;
    mailbox->posted = NULL;
    pthread_mutex_unlock(&mailbox->lock);
    while (posted) {
        struct http_exchange *next = posted->next;
        exchange_settle(posted);
        posted = next;
    }
}
