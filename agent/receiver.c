#include "agent/receiver.h"

#include <stdlib.h>
#include <string.h>

#include "agent/accept.h"
#include "base/clock.h"

enum { RECORD_LIMIT_BYTES = 64 << 10, PATH_BYTES = 4096, WORD_BYTES = 128, MESSAGE_BYTES = 8192 };

/* Reads a request into `report`. LS_INVALID if it is wrong. */
typedef ls_status report_function(struct receiver *receiver, const struct text *body, struct report *report,
                                  struct ls_error *err);

struct field {
    const char *name;
    size_t most_bytes; /* Of a string; 0 for a whole number that is not negative. */
    bool required, is_flag;
};

static ls_status check_field(const cJSON *record, const struct field *field, struct ls_error *err)
{
    const cJSON *value = json_member(record, field->name);
    const char *string = cJSON_GetStringValue(value);
    if (!value || cJSON_IsNull(value) || text_equal(string, ""))
        return field->required ? ls_fail(err, LS_INVALID, "%s is missing", field->name) : LS_OK;
    if (field->is_flag)
        return cJSON_IsBool(value) ? LS_OK
                                   : ls_fail(err, LS_INVALID, "%s must be true or false", field->name);
    if (field->most_bytes && (!string || strlen(string) > field->most_bytes))
        return ls_fail(err, LS_INVALID, "%s must be a string of at most %zu bytes", field->name,
                       field->most_bytes);
    if (!field->most_bytes && json_integer(record, field->name, -1) < 0)
        return ls_fail(err, LS_INVALID, "%s must be a whole number that is not negative", field->name);
    return LS_OK;
}

static ls_status check_fields(const cJSON *record, const struct field *fields, struct ls_error *err)
{
    const cJSON *member;
    cJSON_ArrayForEach(member, record) {
        const struct field *field = fields;
        while (field->name && !text_equal(field->name, member->string))
            field++;
        if (!field->name)
            return ls_fail(err, LS_INVALID, "unknown field \"%.80s\"", member->string);
    }
    ls_status rc = LS_OK;
    for (; fields->name && rc == LS_OK; fields++)
        rc = check_field(record, fields, err);
    return rc;
}

/* The caller deletes *record, also after a failure. */
static ls_status parse_record(const struct text *body, cJSON **record, struct ls_error *err)
{
    if (body->length > RECORD_LIMIT_BYTES)
        return ls_fail(err, LS_INVALID, "the body is larger than the limit of %d bytes", RECORD_LIMIT_BYTES);
    ls_status rc = json_parse(body->data, body->length, record, err);
    if (rc == LS_OK && !cJSON_IsObject(*record))
        return ls_fail(err, LS_INVALID, "expected a JSON object");
    return rc;
}

static ls_status take_scalars(struct receiver *receiver, const struct text *body, struct report *report,
                              struct ls_error *err)
{
    (void)receiver;
    return points_parse(body->data, body->length, clock_wall_us(), &report->points, err);
}

static ls_status take_progress(struct receiver *receiver, const struct text *body, struct report *report,
                               struct ls_error *err)
{
    cJSON *record = NULL;
    ls_status rc = parse_record(body, &record, err);
    double number;
    (void)report;
    for (const cJSON *member = rc == LS_OK ? record->child : NULL; member && rc == LS_OK;
         member = member->next) {
        bool is_activity = text_equal(member->string, "activity");
        if (is_activity ? !cJSON_IsString(member) : !json_to_number(member, &number))
            rc = ls_fail(err, LS_INVALID, "%.80s must be a %s", member->string,
                         is_activity ? "string" : "number");
    }
    if (rc == LS_OK) {
        struct run_progress progress;
        progress_read(&progress, record);
        board_set_progress(receiver->board, &progress);
    }
    cJSON_Delete(record);
    return rc;
}

static ls_status take_checkpoint(struct receiver *receiver, const struct text *body, struct report *report,
                                 struct ls_error *err)
{
    static const struct field fields[] = {
        { .name = "step", .required = true },
        { .name = "path", .required = true, .most_bytes = PATH_BYTES },
        { .name = "bytes" },
        { .name = "checksum", .most_bytes = 256 },
        { .name = "removed", .is_flag = true },
        { 0 },
    };
    cJSON *record = NULL;
    ls_status rc = parse_record(body, &record, err);
    if (rc == LS_OK)
        rc = check_fields(record, fields, err);
    struct store_checkpoint checkpoint = {
        .time_us = clock_wall_us(),
        .step = json_integer(record, "step", 0),
        .path = json_string(record, "path", NULL),
        .bytes = json_integer(record, "bytes", -1),
        .checksum = json_string(record, "checksum", NULL),
        .removed = json_bool(record, "removed", false),
    };
    if (rc == LS_OK)
        board_note_checkpoint(receiver->board, &checkpoint);
    if (rc == LS_OK)
        store_record_checkpoint(&report->records, &checkpoint);
    cJSON_Delete(record);
    return rc;
}

static ls_status take_event(struct receiver *receiver, const struct text *body, struct report *report,
                            struct ls_error *err)
{
    static const struct field fields[] = {
        { .name = "reason", .required = true, .most_bytes = WORD_BYTES },
        { .name = "message", .most_bytes = MESSAGE_BYTES },
        { .name = "type", .most_bytes = WORD_BYTES },
        { 0 },
    };
    cJSON *record = NULL;
    ls_status rc = parse_record(body, &record, err);
    if (rc == LS_OK)
        rc = check_fields(record, fields, err);
    const char *type = json_string(record, "type", "Warning");
    struct store_event event = {
        .time_ms = clock_wall_ms(),
        .warning = text_equal(type, "Warning"),
        .reason = json_string(record, "reason", ""),
        .message = json_string(record, "message", ""),
    };
    if (rc == LS_OK && !event.warning && !text_equal(type, "Normal"))
        rc = ls_fail(err, LS_INVALID, "type must be Normal or Warning");
    if (rc == LS_OK)
        store_record_event(&report->records, &event);
    if (rc == LS_OK && event.warning)
        board_add_notice(receiver->board, event.reason, event.message);
    cJSON_Delete(record);
    return rc;
}

static void refuse_plainly(struct http_exchange *exchange, int status, const char *message)
{
    http_refuse(exchange, status, "%s", message);
}

static void receive(struct receiver *receiver, struct http_exchange *exchange, const char *scope,
                    report_function *take)
{
    struct ls_error err;
    struct report report = { 0 };
    char *key = http_exchange_header(exchange, "idempotency-key");
    struct acceptance terms = { .scope = scope, .key = key, .reply = "{}\n", .refuse = refuse_plainly };
    if (take(receiver, http_exchange_body(exchange), &report, &err) == LS_OK)
        accept_report(receiver, exchange, &report, &terms);
    else
        http_refuse(exchange, 400, "%s", err.text);
    report_free(&report);
    free(key);
}

static void post_scalars(void *receiver, struct http_exchange *exchange)
{
    receive(receiver, exchange, "scalars", take_scalars);
}

static void post_progress(void *receiver, struct http_exchange *exchange)
{
    receive(receiver, exchange, "progress", take_progress);
}

static void post_checkpoint(void *receiver, struct http_exchange *exchange)
{
    receive(receiver, exchange, "checkpoints", take_checkpoint);
}

static void post_event(void *receiver, struct http_exchange *exchange)
{
    receive(receiver, exchange, "events", take_event);
}

static void get_health(void *receiver, struct http_exchange *exchange)
{
    (void)receiver;
    http_reply(exchange, 200, "text/plain", "ok\n", 3);
}

static void get_status(void *context, struct http_exchange *exchange)
{
    const struct receiver *receiver = context;
    cJSON *status = board_status(receiver->board);
    http_reply_json(exchange, 200, status);
    cJSON_Delete(status);
}

const struct http_route receiver_report_routes[] = {
    { "POST", "/v1/scalars", post_scalars },
    { "POST", "/v1/progress", post_progress },
    { "POST", "/v1/checkpoints", post_checkpoint },
    { "POST", "/v1/events", post_event },
    { "GET", "/healthz", get_health },
    { 0 },
};

const struct http_route receiver_status_routes[] = {
    { "GET", "/healthz", get_health },
    { "GET", "/status", get_status },
    { 0 },
};
