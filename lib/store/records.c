#include "store/records.h"

#include <inttypes.h>

#include "base/clock.h"

static void begin(struct text *records, const char *kind, int64_t time_us)
{
    char time[CLOCK_TEXT_SIZE];
    text_printf(records, "{\"kind\":\"%s\",\"time\":\"%s\"", kind, clock_format(time, time_us / 1000, 3));
}

static void add_string(struct text *records, const char *key, const char *value)
{
    if (!value)
        return;
    text_printf(records, ",\"%s\":", key);
    json_write_string(records, value);
}

static void add_measure(struct text *records, const char *key, double value)
{
    if (value >= 0)
        text_printf(records, ",\"%s\":%.6f", key, value);
}

static void add_count(struct text *records, const char *key, int64_t value)
{
    if (value >= 0)
        text_printf(records, ",\"%s\":%" PRId64, key, value);
}

struct store_sample store_sample_unknown(int64_t time_us)
{
    return (struct store_sample){ time_us, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, NULL };
}

void store_record_sample(struct text *records, const struct store_sample *sample)
{
    begin(records, "sample", sample->time_us);
    add_measure(records, "cpu_cores", sample->cpu_cores);
    add_measure(records, "cpu_seconds", sample->cpu_seconds);
    add_measure(records, "cpu_limit_cores", sample->cpu_limit_cores);
    add_measure(records, "throttled_seconds", sample->throttled_seconds);
    add_count(records, "memory_bytes", sample->memory_bytes);
    add_count(records, "memory_peak_bytes", sample->memory_peak_bytes);
    add_count(records, "memory_limit_bytes", sample->memory_limit_bytes);
    add_count(records, "oom_kills", sample->oom_kills);
    add_count(records, "disk_read_bytes", sample->disk_read_bytes);
    add_count(records, "disk_written_bytes", sample->disk_written_bytes);
    add_count(records, "network_received_bytes", sample->network_received_bytes);
    add_count(records, "network_sent_bytes", sample->network_sent_bytes);
    add_string(records, "source", sample->source);
    text_add(records, "}\n");
}

void store_record_checkpoint(struct text *records, const struct store_checkpoint *checkpoint)
{
    begin(records, "checkpoint", checkpoint->time_us);
    add_string(records, "path", checkpoint->path);
    add_count(records, "bytes", checkpoint->bytes);
    add_string(records, "checksum", checkpoint->checksum);
    if (checkpoint->removed)
        text_add(records, ",\"removed\":true");
    text_printf(records, ",\"step\":%" PRId64 "}\n", checkpoint->step);
}

void store_record_artifact(struct text *records, const struct store_artifact *artifact)
{
    begin(records, "artifact", artifact->time_us);
    add_string(records, "name", artifact->name);
    add_string(records, "path", artifact->path);
    add_count(records, "bytes", artifact->bytes);
    add_string(records, "checksum", artifact->checksum);
    text_add(records, "}\n");
}

void store_record_event(struct text *records, const struct store_event *event)
{
    begin(records, "event", event->time_ms * 1000);
    add_string(records, "reason", event->reason);
    add_string(records, "message", event->message);
    text_printf(records, ",\"warning\":%s}\n", event->warning ? "true" : "false");
}

void store_record_fact(struct text *records, enum store_fact kind, int64_t time_us, const char *name,
                       const char *value)
{
    static const char *const kinds[] = {
        [STORE_PARAM] = "param", [STORE_TAG] = "tag", [STORE_PROVENANCE] = "provenance"
    };
    begin(records, kinds[kind], time_us);
    add_string(records, "name", name);
    add_string(records, "value", value);
    text_add(records, "}\n");
}
