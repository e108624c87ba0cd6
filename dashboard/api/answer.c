#include "dashboard/api/answer.h"

#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "dashboard/api/gzip.h"
#include "store/rows.h"

#define CSV_TYPE "text/csv; charset=utf-8"

/* A reply with a bound is gathered whole, so that a slow client holds no connection to the database. An
 * export goes in pieces, at the client's pace. */
enum {
    MOST_REPLY_BYTES = 32 << 20,
    SMALL_REPLY_BYTES = 128 << 10,
    PIECE_BYTES = 60 << 10,
    MOST_EXPORT_BACKLOG_BYTES = 1 << 20,
};

struct answer {
    struct store *store;
    struct request *request;
    struct text body;
    const struct part *part;
    struct row row;
    size_t rows; /* Of this part. */
    bool streaming, cut;
};

void answer_refuse(struct request *request, int status, const char *message)
{
    char valid[1024];
    TEXT_COPY(valid, message);
    struct text body = { 0 };
    text_add(&body, "{\"error\":");
    json_write_string(&body, valid);
    text_add(&body, "}\n");
    http_stream_reply(request->stream, status, "application/json", body.data, body.length);
    text_free(&body);
}

static void name_download(struct request *request)
{
    char *value = text_format("attachment; filename=\"%s.csv\"", request->endpoint->parts[0].key);
    http_stream_add_header(request->stream, "Content-Disposition", value);
    free(value);
}

static bool send_piece(struct answer *answer)
{
    struct http_stream *stream = answer->request->stream;
    if (!answer->streaming) {
        name_download(answer->request);
        http_stream_begin(stream, 200, CSV_TYPE);
        answer->streaming = true;
    }
    http_stream_send(stream, answer->body.data, answer->body.length);
    answer->body.length = 0;
    return http_stream_wait(stream, MOST_EXPORT_BACKLOG_BYTES) &&
           clock_monotonic_ms() < answer->request->deadline_ms;
}

static void add_row(struct answer *answer)
{
    struct text *body = &answer->body;
    if (answer->request->csv) {
        row_write_csv(body, &answer->row, false);
        text_add(body, "\n");
    } else if (answer->part->key) {
        text_add(body, answer->rows++ ? ",\n{" : "\n{");
        row_write_json(body, &answer->row);
        text_add(body, "}");
    } else {
        row_write_json(body, &answer->row);
        answer->rows++;
    }
}

static void take_columns(void *context, const struct store_column *columns, size_t count)
{
    struct answer *answer = context;
    answer->row = (struct row){ columns, count, NULL };
    if (answer->request->csv)
        add_row(answer);
}

static bool take_row(void *context, const char *const *values)
{
    struct answer *answer = context;
    answer->row.values = values;
    add_row(answer);
    if (answer->request->export)
        answer->cut = answer->body.length >= PIECE_BYTES && !send_piece(answer);
    else
        answer->cut = answer->body.length > MOST_REPLY_BYTES;
    return !answer->cut;
}

static bool take_unknown_uid(void *context, const char *const *values)
{
    ls_error_set(context, "no run has the UID %s", values[0]);
    return true;
}

/* These return the status of the reply, and explain any but 200 in `err`. */
static int browse(struct answer *answer, enum store_listing listing, const struct store_sink *sink,
                  struct ls_error *err)
{
    struct store_selection *selection = &answer->request->selection;
    selection->timeout_ms = LS_MAX(answer->request->deadline_ms - clock_monotonic_ms(), 1);
    ls_status rc = store_browse(answer->store, listing, selection, sink, err);
    if (rc == LS_OK)
        return 200;
    /* All else was checked before, but only Postgres knows that there is no 30 February. */
    if (rc == LS_INVALID && (selection->from || selection->to)) {
        ls_error_prefix(err, "%s", selection->from && strstr(err->text, selection->from) ? "from" : "to");
        return 400;
    }
    if (rc != LS_RETRY)
        log_error("%s: %s", answer->request->endpoint->path, err->text);
    return rc == LS_RETRY ? 503 : 500;
}

static int find_runs(struct answer *answer, struct ls_error *err)
{
    const struct request *request = answer->request;
    if (request->endpoint->parts[0].listing == LISTING_RUNS || request->selection.uids.count == 0)
        return 200;
    *err->text = '\0';
    int status = browse(answer, LISTING_UNKNOWN_UIDS,
                        &(struct store_sink){ .row = take_unknown_uid, .context = err }, err);
    return status == 200 && *err->text ? 404 : status;
}

static int add_listing(struct answer *answer, const struct part *part, struct ls_error *err)
{
    bool all_scalars = answer->request->export && part->listing == LISTING_THIN_SCALARS;
    answer->part = part;
    answer->rows = 0;
    int status = browse(answer, all_scalars ? LISTING_ALL_SCALARS : part->listing,
                        &(struct store_sink){ take_columns, take_row, answer }, err);
    if (answer->cut) {
        ls_error_set(err, "the reply would be over %d MiB: narrow it with name, rank, points or limit",
                     MOST_REPLY_BYTES >> 20);
        return 400;
    }
    if (status == 200 && !part->key && answer->rows == 0) {
        ls_error_set(err, "the run was just deleted");
        return 404;
    }
    return status;
}

static int add_object(struct answer *answer, struct ls_error *err)
{
    const struct endpoint *endpoint = answer->request->endpoint;
    int status = 200;
    for (size_t i = 0; status == 200 && i < endpoint->part_count; i++) {
        const struct part *part = &endpoint->parts[i];
        text_add(&answer->body, i ? ",\n" : "{");
        if (part->key)
            text_printf(&answer->body, "\"%s\": [", part->key);
        status = add_listing(answer, part, err);
        text_add(&answer->body, part->key ? "]" : "");
    }
    text_add(&answer->body, "}\n");
    return status;
}

static void reply_whole(struct answer *answer)
{
    struct request *request = answer->request;
    struct text packed = { 0 };
    bool gzip = request->gzip && gzip_compress(answer->body.data, answer->body.length, &packed);
    const struct text *body = gzip ? &packed : &answer->body;
    if (body->length > SMALL_REPLY_BYTES &&
        http_stream_server_backlog(request->stream) + body->length > MOST_SERVER_BACKLOG_BYTES) {
        answer_refuse(request, 503, "too many large replies are waiting for slow clients");
    } else {
        if (gzip)
            http_stream_add_header(request->stream, "Content-Encoding", "gzip");
        if (request->csv)
            name_download(request);
        http_stream_reply(request->stream, 200, request->csv ? CSV_TYPE : "application/json", body->data,
                          body->length);
    }
    text_free(&packed);
}

void answer_request(struct store *store, struct request *request)
{
    struct answer answer = { .store = store, .request = request };
    struct ls_error err;
    int status = find_runs(&answer, &err);
    if (status == 200)
        status =
            request->csv ? add_listing(&answer, request->endpoint->parts, &err) : add_object(&answer, &err);
    if (answer.streaming) {
        http_stream_send(request->stream, answer.body.data, answer.body.length);
        http_stream_end(request->stream, status == 200);
    } else if (status == 200) {
        reply_whole(&answer);
    } else {
        answer_refuse(request, status, err.text);
    }
    text_free(&answer.body);
}
