#include "dashboard/api/assets.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <zlib.h>

#include "base/embedded.h"
#include "base/memory.h"
#include "base/yaml.h"
#include "dashboard/api/gzip.h"

extern const struct embedded_file page_files[], api_description_files[];

struct asset {
    struct embedded_file file;
    struct text packed;
    char tag[40];
};

struct assets {
    char *description;
    size_t count;
    struct asset items[];
};

static const char *type_of_name(const char *name)
{
    static const char *const types[][2] = {
        { ".html", "text/html; charset=utf-8" }, { ".js", "text/javascript; charset=utf-8" },
        { ".css", "text/css; charset=utf-8" },   { ".svg", "image/svg+xml" },
        { ".json", "application/json" },
    };
    for (size_t i = 0; i < LS_COUNT(types); i++)
        if (text_ends_with(name, types[i][0]))
            return types[i][1];
    return "text/plain; charset=utf-8";
}

static void add_asset(struct assets *assets, struct embedded_file file)
{
    struct asset *asset = &assets->items[assets->count++];
    asset->file = file;
    gzip_compress(file.data, file.length, &asset->packed);
    /* Weak, since it stands for both encodings. */
    snprintf(asset->tag, sizeof asset->tag, "W/\"%zx-%lx\"", file.length,
             crc32_z(0, (const Bytef *)file.data, file.length));
}

ls_status assets_new(struct assets **out, struct ls_error *err)
{
    cJSON *description;
    ls_status rc =
        yaml_to_json(api_description_files->data, api_description_files->length, &description, err);
    if (rc != LS_OK)
        return ls_wrap(err, rc, "%s", api_description_files->name);
    size_t count = 0;
    while (page_files[count].name)
        count++;
    struct assets *assets = *out = memory_new(1, sizeof *assets + (count + 1) * sizeof *assets->items);
    for (size_t i = 0; i < count; i++)
        add_asset(assets, page_files[i]);
    json_set_string(description, "info.version", LOCKSTEP_VERSION);
    assets->description = json_print(description);
    cJSON_Delete(description);
    add_asset(assets,
              (struct embedded_file){ ASSET_DESCRIPTION, assets->description, strlen(assets->description) });
    return LS_OK;
}

void assets_free(struct assets *assets)
{
    if (!assets)
        return;
    for (size_t i = 0; i < assets->count; i++)
        text_free(&assets->items[i].packed);
    free(assets->description);
    free(assets);
}

static void reply_with(const struct asset *asset, struct http_exchange *exchange)
{
    char *known = http_exchange_header(exchange, "if-none-match");
    int status = known && strstr(known, asset->tag) ? 304 : 200;
    free(known);
    bool packed = asset->packed.length > 0 && gzip_is_accepted(exchange);
    http_add_header(exchange, "ETag", asset->tag);
    http_add_header(exchange, "Cache-Control", "no-cache");
    http_add_header(exchange, "Vary", "Accept-Encoding");
    http_add_header(exchange, "Content-Security-Policy",
                    "default-src 'self'; img-src 'self' data:; base-uri 'none'; form-action 'self'; "
                    "frame-ancestors 'none'");
    if (packed)
        http_add_header(exchange, "Content-Encoding", "gzip");
    http_reply(exchange, status, type_of_name(asset->file.name),
               packed ? asset->packed.data : asset->file.data,
               packed ? asset->packed.length : asset->file.length);
}

void assets_reply(const struct assets *assets, const char *name, struct http_exchange *exchange)
{
    for (size_t i = 0; i < assets->count; i++) {
        if (text_equal(assets->items[i].file.name, name)) {
            reply_with(&assets->items[i], exchange);
            return;
        }
    }
    http_refuse(exchange, 404, "there is nothing at %s", http_exchange_path(exchange));
}
