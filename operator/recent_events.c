#include "operator/recent_events.h"

#include "operator/merge.h"
#include "operator/objects.h"

void recent_events_add(cJSON *status, const struct run_event *event, int64_t time_ms)
{
    cJSON *list = merge_list(status, RECENT_EVENTS);
    if (merge_find(list, "key", event->key))
        return;
    cJSON *item = json_append_object(list);
    json_set_string(item, "key", event->key);
    json_set_time(item, "time", time_ms, 3);
    json_set_bool(item, "warning", event->warning);
    json_set_string(item, "reason", event->reason);
    json_set_string(item, "message", event->message);
    while (cJSON_GetArraySize(list) > MOST_RECENT_EVENTS)
        cJSON_DeleteItemFromArray(list, 0);
}

void recent_events_prune(cJSON *status, const struct tracked *tracked)
{
    cJSON *list = json_get(status, RECENT_EVENTS);
    for (cJSON *item = list ? list->child : NULL, *next; item; item = next) {
        next = item->next;
        const struct told_event *told =
            tracked_find_event(tracked, object_hash(json_string(item, "key", "")));
        if (told && told->stored)
            cJSON_Delete(cJSON_DetachItemViaPointer(list, item));
    }
    if (!cJSON_GetArraySize(list))
        cJSON_DeleteItemFromObjectCaseSensitive(status, RECENT_EVENTS);
}

int64_t recent_events_read(const cJSON *item, struct run_event *event)
{
    *event = (struct run_event){ .warning = json_bool(item, "warning", false) };
    TEXT_COPY(event->key, json_string(item, "key", ""));
    TEXT_COPY(event->reason, json_string(item, "reason", ""));
    TEXT_COPY(event->message, json_string(item, "message", ""));
    return json_time_ms(item, "time");
}
