#include "agent/accept.h"

#include <string.h>

bool accept_report(struct receiver *receiver, struct http_exchange *exchange, const struct report *report,
                   const struct acceptance *terms)
{
    bool repeat = terms->key && seen_keys_has(&receiver->keys, terms->scope, terms->key);
    /* Also when they are refused for want of room: an outage of Postgres must not look like a stall. */
    if (!repeat && report->points.count)
        board_note_points(receiver->board, &report->points);
    if (!repeat && !outbox_add(receiver->outbox, report)) {
        board_warn(receiver->board, "MetricsRefused", "reports are being refused: the agent's queue is full");
        terms->refuse(exchange, 503,
                      "nothing was stored: the agent's queue is full because Postgres is away or slow");
        return false;
    }
    if (terms->key && !repeat)
        seen_keys_add(&receiver->keys, terms->scope, terms->key);
    http_reply(exchange, 200, "application/json", terms->reply, strlen(terms->reply));
    return true;
}
