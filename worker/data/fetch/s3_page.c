#include "worker/data/fetch/s3_page.h"

#include <stdlib.h>
#include <string.h>

#include <expat.h>

#include "base/url.h"

struct reading {
    XML_Parser parser;
    struct s3_page *page;
    int depth;
    struct text text; /* Since the last tag. */
    char *key, *tag, *size;
    bool is_listing, truncated, encoded;
    ls_status rc;
    struct ls_error *err;
};

static void keep_text(struct reading *r, char **target)
{
    free(*target);
    *target = text_release(&r->text);
}

static void forget_object(struct reading *r)
{
    free(r->key);
    free(r->tag);
    free(r->size);
    r->key = r->tag = r->size = NULL;
}

static void end_object(struct reading *r)
{
    struct object object = { .name = "", .address = r->key, .tag = r->tag ? r->tag : "", .date = "" };
    if (!r->key || !text_to_integer(r->size, 0, INT64_MAX, &object.bytes) || strpbrk(object.tag, "\r\n"))
        r->rc =
            ls_fail(r->err, LS_INVALID, "the bucket's listing has an object with a bad key, size or ETag");
    else
        r->rc = listing_add(&r->page->listing, &object, r->err);
    forget_object(r);
}

static void on_start(void *context, const char *name, const char **attributes)
{
    (void)attributes;
    struct reading *r = context;
    if (r->depth++ == 0)
        r->is_listing = text_equal(name, "ListBucketResult");
    text_free(&r->text);
}

static void on_text(void *context, const char *text, int length)
{
    text_append(&((struct reading *)context)->text, text, (size_t)length);
}

static void on_end(void *context, const char *name)
{
    struct reading *r = context;
    int depth = r->depth--;
    if (depth == 3 && text_equal(name, "Key"))
        keep_text(r, &r->key);
    else if (depth == 3 && text_equal(name, "ETag"))
        keep_text(r, &r->tag);
    else if (depth == 3 && text_equal(name, "Size"))
        keep_text(r, &r->size);
    else if (depth == 2 && text_equal(name, "Contents") && r->rc == LS_OK)
        end_object(r);
    else if (depth == 2 && text_equal(name, "NextContinuationToken"))
        keep_text(r, &r->page->next);
    else if (depth == 2 && text_equal(name, "Code"))
        keep_text(r, &r->page->code);
    else if (depth == 2 && text_equal(name, "IsTruncated"))
        r->truncated = text_equal(r->text.data, "true");
    else if (depth == 2 && text_equal(name, "EncodingType"))
        r->encoded = text_equal(r->text.data, "url");
    text_free(&r->text);
}

/* S3 sends none, and entities could make a small reply huge. */
static void on_doctype(void *context, const char *name, const char *system, const char *public, int subset)
{
    (void)name, (void)system, (void)public, (void)subset;
    XML_StopParser(((struct reading *)context)->parser, XML_FALSE);
}

static void decode_keys(struct listing *listing)
{
    for (size_t i = 0; i < listing->count; i++) {
        for (char *plus = listing->objects[i].address; (plus = strchr(plus, '+'));)
            *plus = ' ';
        url_decode(listing->objects[i].address);
    }
}

ls_status s3_page_parse(const char *xml, size_t length, struct s3_page *page, struct ls_error *err)
{
    *page = (struct s3_page){ 0 };
    struct reading r = { .parser = XML_ParserCreate(NULL), .page = page, .err = err };
    if (!r.parser)
        return ls_fail(err, LS_IO, "out of memory");
    XML_SetUserData(r.parser, &r);
    XML_SetElementHandler(r.parser, on_start, on_end);
    XML_SetCharacterDataHandler(r.parser, on_text);
    XML_SetStartDoctypeDeclHandler(r.parser, on_doctype);
    if (XML_Parse(r.parser, xml, (int)length, XML_TRUE) != XML_STATUS_OK || !r.is_listing)
        r.rc = ls_fail(err, LS_INVALID,
                       "the reply is no listing of a bucket; is the endpoint that of S3's API?");
    else if (r.truncated && (!page->next || !*page->next))
        r.rc = ls_fail(err, LS_INVALID,
                       "the listing is cut short without a token: the server lacks ListObjectsV2");
    if (!r.truncated) {
        free(page->next);
        page->next = NULL;
    }
    if (r.encoded)
        decode_keys(&page->listing);
    XML_ParserFree(r.parser);
    forget_object(&r);
    text_free(&r.text);
    return r.rc;
}

void s3_page_free(struct s3_page *page)
{
    listing_clear(&page->listing);
    free(page->next);
    free(page->code);
    *page = (struct s3_page){ 0 };
}
