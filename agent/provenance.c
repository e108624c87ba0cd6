#include "agent/provenance.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>

#include "base/clock.h"
#include "run/environment.h"

static void add(struct text *records, const char *name, const char *value)
{
    char valid[1024];
    TEXT_COPY(valid, value);
    if (*valid)
        store_record_fact(records, STORE_PROVENANCE, clock_wall_us(), name, valid);
}

/* From the first processor's block. Arm's kernels give numbers in place of a name. */
static void add_cpu_model(struct text *records)
{
    struct text model = { 0 };
    char line[512];
    FILE *file = fopen("/proc/cpuinfo", "re");
    while (file && fgets(line, sizeof line, file) && *line != '\n') {
        line[strcspn(line, "\n")] = '\0';
        const char *value = strstr(line, ": ");
        if (value && text_starts_with(line, "model name")) {
            model.length = 0;
            text_add(&model, value + 2);
            break;
        }
        if (value && text_starts_with(line, "CPU implementer"))
            text_printf(&model, "implementer %s", value + 2);
        else if (value && text_starts_with(line, "CPU part"))
            text_printf(&model, ", part %s", value + 2);
    }
    if (file)
        fclose(file);
    add(records, "cpu_model", model.data);
    text_free(&model);
}

void provenance_report(struct outbox *outbox)
{
    struct text records = { 0 };
    struct utsname system = { 0 };
    const char *node = getenv(ENV_NODE);
    uname(&system);
    add(&records, "version", LOCKSTEP_VERSION);
    add(&records, "node", node && *node ? node : system.nodename);
    add(&records, "kernel", system.release);
    add(&records, "architecture", system.machine);
    add(&records, "image", getenv(ENV_IMAGE));
    add_cpu_model(&records);
    outbox_add_records(outbox, &records);
}
