#include "agent/farewell.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/files.h"
#include "base/log.h"
#include "run/environment.h"

void farewell_write(int64_t undelivered_bytes, const char *cause)
{
    const char *path = getenv(ENV_EXIT_FILE);
    if (!path || !*path)
        return;
    char message[600]; /* Escaped, it still fits a termination message. */
    TEXT_COPY(message, cause);
    cJSON *record = cJSON_CreateObject();
    json_set_number(record, "undelivered", (double)undelivered_bytes);
    if (cause)
        json_set_string(record, "message", message);
    struct text text = { 0 };
    json_write(&text, record);
    /* In place, because a pod's termination message is a mount of its own. */
    int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);
    if (fd < 0 || !file_write_all(fd, text.data, text.length))
        log_warning("write %s: %m", path);
    if (fd >= 0)
        close(fd);
    text_free(&text);
    cJSON_Delete(record);
}
