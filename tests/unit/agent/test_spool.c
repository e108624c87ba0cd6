#include "tests/unit/support.h"

#include <stdio.h>
#include <unistd.h>

#include "agent/spool/seen_keys.h"
#include "agent/spool/segment.h"
#include "base/memory.h"

enum { ENTRIES = 3, ENTRY_BYTES = SPOOL_HEAD_BYTES + 30 };

static uint64_t key_of(const char *scope, int number)
{
    char key[TEXT_NUMBER_SIZE];
    return seen_keys_hash(scope, text_from_number(key, number));
}

static void recent_keys_are_remembered_and_saved(void **state)
{
    enum { COUNT = 2 * SEEN_KEYS_KEPT + 5 };
    struct seen_keys *keys = memory_new(1, sizeof *keys), *loaded = memory_new(1, sizeof *loaded);
    (void)state;
    for (int i = 0; i < COUNT; i++) {
        assert_false(seen_keys_has(keys, key_of("a", i)));
        seen_keys_add(keys, key_of("a", i));
        assert_true(seen_keys_has(keys, key_of("a", LS_MAX(i - SEEN_KEYS_KEPT + 1, 0))));
        assert_false(seen_keys_has(keys, key_of("b", i)));
    }
    struct text saved = { 0 };
    seen_keys_save(keys, 10, &saved);
    seen_keys_load(loaded, saved.data, saved.length);
    assert_true(seen_keys_has(loaded, key_of("a", COUNT - 10)));
    assert_false(seen_keys_has(loaded, key_of("a", COUNT - 11)));
    text_free(&saved);
    free(loaded);
    free(keys);
}

static struct text sample_segment(void)
{
    struct text segment = { 0 };
    spool_add_header(&segment);
    for (int i = 0; i < ENTRIES; i++) {
        struct text item = { 0 };
        spool_add_point(&item, "loss", i, -1, 0.5);
        spool_add_entry(&segment, spool_seed("ab"),
                        &(struct spool_entry){ SPOOL_ITEMS, i, 7, item.data, item.length });
        text_free(&item);
    }
    return segment;
}

/* A bit for each entry that was read. */
static unsigned read_back(const char *folder, const struct text *segment, size_t length,
                          int64_t *damaged_bytes)
{
    char *path = path_resolve(folder, "1-ab.spool");
    unlink(path);
    FILE *file = fopen(path, "w"); /* Not scratch_file, which would sync hundreds of times. */
    require(file);
    assert_int_equal(fwrite(segment->data, 1, length, file), length);
    assert_int_equal(fclose(file), 0);
    struct segment_reader reader;
    struct spool_entry entry;
    struct spool_item item;
    struct ls_error err;
    unsigned found = 0;
    assert_ok(segment_open(&reader, path, 0, INT64_MAX, &err), err);
    for (;;) {
        assert_ok(segment_next(&reader, &entry, &err), err);
        if (!entry.payload)
            break;
        require(spool_read_item(entry.payload, entry.length, &item) == entry.length);
        assert_true(item.step == entry.after && item.time_us == -1 && item.value == 0.5 && entry.key == 7);
        found |= 1U << entry.after;
    }
    *damaged_bytes = reader.damaged_bytes;
    segment_close(&reader);
    free(path);
    return found;
}

static void a_torn_tail_is_no_damage(void **state)
{
    struct text segment = sample_segment();
    int64_t damaged_bytes;
    for (size_t length = 0; length <= segment.length; length++) {
        size_t whole = (length - LS_MIN(length, SPOOL_HEADER_BYTES)) / ENTRY_BYTES;
        assert_int_equal(read_back(*state, &segment, length, &damaged_bytes), (1U << whole) - 1);
        assert_int_equal(damaged_bytes, 0);
    }
    text_append(&segment, (char[500]){ 0 }, 500);
    assert_int_equal(read_back(*state, &segment, segment.length, &damaged_bytes), 7);
    assert_int_equal(damaged_bytes, 0);
    text_free(&segment);
}

static void any_changed_byte_costs_only_its_entry_and_is_noticed(void **state)
{
    struct text segment = sample_segment();
    int64_t damaged_bytes;
    for (size_t at = 0; at < segment.length; at++) {
        if (at >= 8 && at < SPOOL_HEADER_BYTES) /* That makes a newer version. */
            continue;
        segment.data[at] ^= 0x10;
        unsigned lost = at < SPOOL_HEADER_BYTES ? 0 : 1U << (at - SPOOL_HEADER_BYTES) / ENTRY_BYTES;
        assert_int_equal(read_back(*state, &segment, segment.length, &damaged_bytes), 7 - lost);
        assert_true(damaged_bytes > 0);
        segment.data[at] ^= 0x10;
    }
    text_free(&segment);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(recent_keys_are_remembered_and_saved),
        scratch_test(a_torn_tail_is_no_damage),
        scratch_test(any_changed_byte_costs_only_its_entry_and_is_noticed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
