#include "collective/link.h"

#include "base/text.h"

static const struct transport transports[] = {
    { "volume", true, false, &link_files },
    { "file", false, false, &link_files },
    { "tcp", false, true, &link_tcp },
};

const struct transport *transport_find(const char *name, struct ls_error *err)
{
    for (size_t i = 0; i < LS_COUNT(transports); i++)
        if (text_equal(transports[i].name, name))
            return &transports[i];
    struct text choices = { 0 };
    for (size_t i = 0; i < LS_COUNT(transports); i++)
        text_printf(&choices, "%s%s", i ? ", " : "", transports[i].name);
    ls_error_set(err, "unknown transport \"%s\": choose from %s", name ? name : "", choices.data);
    text_free(&choices);
    return NULL;
}
