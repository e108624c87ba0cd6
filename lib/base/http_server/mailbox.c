#include "base/http_server/mailbox.h"

#include <pthread.h>
#include <stdlib.h>

#include "base/memory.h"

struct mailbox {
    atomic_int holders;
    atomic_size_t backlog;
    pthread_mutex_t lock; /* For what follows. */
    struct lws_context *reader;
    struct mailbox_call *posted;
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

void mailbox_post(struct mailbox *mailbox, struct mailbox_call *call)
{
    pthread_mutex_lock(&mailbox->lock);
    call->next = mailbox->posted;
    mailbox->posted = call;
    if (mailbox->reader && !call->next)
        lws_cancel_service(mailbox->reader);
    pthread_mutex_unlock(&mailbox->lock);
}

atomic_size_t *mailbox_backlog(struct mailbox *mailbox)
{
    return &mailbox->backlog;
}

void mailbox_collect(struct mailbox *mailbox)
{
    pthread_mutex_lock(&mailbox->lock);
    struct mailbox_call *posted = mailbox->posted;
    mailbox->posted = NULL;
    pthread_mutex_unlock(&mailbox->lock);
    while (posted) {
        struct mailbox_call *next = posted->next;
        posted->run(posted->context);
        posted = next;
    }
}
