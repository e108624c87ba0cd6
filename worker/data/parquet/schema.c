#include "worker/data/parquet/schema.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/text.h"
#include "worker/data/parquet/types.h"

enum { MOST_NODES = 1 << 20, THRIFT_LIST = 9 };

/* Where the subtree that begins at `first` ends, or 0 if it is malformed. Adds its leaves to *chunks. */
static size_t subtree_end(const struct node *nodes, size_t count, size_t first, size_t *chunks)
{
    size_t at = first;
    for (size_t open = 1; open > 0; open--, at++) {
        if (at == count || nodes[at].children < 0 || (unsigned)nodes[at].repetition > REPEATED)
            return 0;
        open += (size_t)nodes[at].children;
        *chunks += nodes[at].physical >= 0;
    }
    return at;
}

/* Whether a list's repeated child only wraps the element. In the layouts of older writers it is the element.
 */
static bool wraps_element(const struct node *list)
{
    const struct node *child = list + 1;
    if (child->children != 1 || child[1].repetition == REPEATED)
        return false;
    struct string name = child->name, outer = list->name;
    bool is_array = name.length == 5 && memcmp(name.data, "array", 5) == 0;
    bool is_tuple = name.length == outer.length + 6 && memcmp(name.data, outer.data, outer.length) == 0 &&
                    memcmp(name.data + outer.length, "_tuple", 6) == 0;
    return !is_array && !is_tuple;
}

/* A map that has only keys counts as a list of them. */
static bool is_list_group(const struct node *node)
{
    enum logical logical = node->annotation.logical;
    return node->children == 1 && node[1].repetition == REPEATED &&
           (logical == LOGICAL_LIST || (logical == LOGICAL_MAP && node[1].children == 1));
}

/* Goes down through lists, noting their levels, to the first node that is something else. NULL if they nest
 * too deeply. */
static const struct node *descend(const struct node *node, struct leaf *leaf)
{
    for (bool wrapper = false;; node++) {
        if (node->repetition == REPEATED) {
            if (leaf->depth == FIELD_MOST_AXES)
                return NULL;
            leaf->empty[leaf->depth++] = leaf->present;
        }
        leaf->present += node->repetition != REQUIRED;
        bool is_list = !wrapper && is_list_group(node);
        if (!is_list && !wrapper)
            return node;
        wrapper = is_list && wraps_element(node);
    }
}

static char *name_of(const struct node *node)
{
    char *stored = memory_new(node->name.length + 1, 1), *name = memory_new(node->name.length + 1, 1);
    memcpy(stored, node->name.data, node->name.length);
    text_copy(name, node->name.length + 1, stored);
    free(stored);
    return name;
}

static void describe(const struct node *top, struct field *field, struct leaf *leaf)
{
    const struct node *node = descend(top, leaf);
    field->name = name_of(top);
    if (!node) {
        field->stored = memory_string("...");
        field->refusal = text_format("its lists nest more than %d deep", FIELD_MOST_AXES);
    } else if (node->physical < 0) {
        const char *kind = node->annotation.logical == LOGICAL_MAP ? "map" : "struct";
        field->stored = memory_string(kind);
        field->refusal =
            text_format("it holds %ss, which are not supported; store their parts as columns", kind);
    } else {
        parquet_node_describe(node, field, leaf);
    }
    field->form = leaf->depth > 0 ? FORM_LIST : FORM_SINGLE;
    field->depth = leaf->depth > 1 ? leaf->depth : 0;
    for (int i = 0; i < leaf->depth; i++) {
        char *inner = field->stored;
        field->stored = text_format("list<%s>", inner);
        free(inner);
    }
}

static ls_status make_fields(const struct node *nodes, size_t count, struct parquet_schema *schema,
                             struct ls_error *err)
{
    size_t wanted = (size_t)nodes[0].children, at = 1;
    if (wanted >= count)
        return ls_fail(err, LS_INVALID, "the schema is corrupt: it lacks some of its columns");
    schema->fields = memory_large(wanted + 1, sizeof *schema->fields, "the schema", err);
    schema->leaves = memory_large(wanted + 1, sizeof *schema->leaves, "the schema", err);
    if (!schema->fields || !schema->leaves)
        return LS_IO;
    for (size_t i = 0; i < wanted; i++) {
        schema->leaves[i].index = schema->chunk_count;
        size_t end = subtree_end(nodes, count, at, &schema->chunk_count);
        if (end == 0)
            return ls_fail(err, LS_INVALID, "the schema is corrupt at column %zu", i + 1);
        describe(&nodes[at], &schema->fields[i], &schema->leaves[i]);
        schema->field_count++;
        at = end;
    }
    return at == count ? LS_OK : ls_fail(err, LS_INVALID, "the schema is corrupt: it has stray elements");
}

static ls_status read_schema(struct parquet_schema *schema, struct ls_error *err)
{
    const uint8_t *bytes = (const uint8_t *)schema->source;
    struct thrift in = { .at = bytes, .end = bytes + schema->source_length };
    size_t count = thrift_structs(&in, &(struct thrift_field){ .type = THRIFT_LIST });
    if (count == 0 || count > MOST_NODES)
        return ls_fail(err, LS_INVALID, "the schema has %zu elements, and must have 1 to %d", count,
                       MOST_NODES);
    struct node *nodes = memory_large(count, sizeof *nodes, "the schema", err);
    if (!nodes)
        return LS_IO;
    for (size_t i = 0; i < count; i++)
        parquet_node_read(&in, &nodes[i]);
    ls_status rc = in.failed ? ls_fail(err, LS_INVALID, "the schema is corrupt")
                             : make_fields(nodes, count, schema, err);
    free(nodes);
    return rc;
}

ls_status parquet_schema_parse(struct string source, struct parquet_schema *known,
                               struct parquet_schema **out, struct ls_error *err)
{
    if (known && known->source_length == source.length &&
        memcmp(known->source, source.data, source.length) == 0) {
        known->users++;
        *out = known;
        return LS_OK;
    }
    struct parquet_schema *schema = memory_new(1, sizeof *schema);
    schema->users = 1;
    schema->source_length = source.length;
    schema->source = memory_large(source.length + 1, 1, "the schema", err);
    if (schema->source)
        memcpy(schema->source, source.data, source.length);
    ls_status rc = schema->source ? read_schema(schema, err) : LS_IO;
    if (rc == LS_OK)
        *out = schema;
    else
        parquet_schema_release(schema);
    return rc;
}

void parquet_schema_release(struct parquet_schema *schema)
{
    if (!schema || --schema->users > 0)
        return;
    for (size_t i = 0; i < schema->field_count; i++) {
        free(schema->fields[i].name);
        free(schema->fields[i].stored);
        free(schema->fields[i].refusal);
    }
    free(schema->fields);
    free(schema->leaves);
    free(schema->source);
    free(schema);
}
