/* Documents and single words: what is read can be written, and reads back the same. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/options.h"
#include "base/url.h"
#include "base/yaml.h"
#include "run/layout.h"
#include "store/address.h"
#include "tests/fuzz/fuzz.h"

static bool yaml(const char *text, size_t length)
{
    cJSON *documents = NULL, *again = NULL;
    struct ls_error err = { "" };
    struct text written = { 0 };
    if (!fuzz_accepted(yaml_to_json_all(text, length, &documents, &err), &err))
        return false;
    for (const cJSON *document = documents->child; document; document = document->next) {
        written.length = 0;
        yaml_write(&written, document);
        promise(text_is_utf8(written.data, written.length));
        promise(yaml_to_json(written.data, written.length, &again, &err) == LS_OK &&
                fuzz_same(document, again));
        cJSON_Delete(again);
    }
    text_free(&written);
    cJSON_Delete(documents);
    return true;
}

/* JSON is also read as YAML, but for repeated keys and YAML's limits. U+0085 and its like end a line there.
 */
static bool json(const char *text, size_t length)
{
    cJSON *value = fuzz_json(text, length), *as_yaml = NULL;
    struct ls_error err = { "" };
    if (!value)
        return false;
    char *printed = json_print(value);
    cJSON *again = fuzz_json(printed, strlen(printed));
    promise(again && (fuzz_same(value, again) || strstr(printed, "Infinity")));
    if (yaml_to_json(printed, strlen(printed), &as_yaml, &err) == LS_OK)
        promise(fuzz_same(again, as_yaml) || strpbrk(printed, "\x85\xa8\xa9"));
    else
        promise(cJSON_IsNull(value) || strstr(err.text, "twice") || strstr(err.text, "64 deep") ||
                strlen(err.text) > sizeof err.text - 8);
    cJSON_Delete(as_yaml);
    cJSON_Delete(again);
    cJSON_Delete(value);
    free(printed);
    return true;
}

static bool time_of_day(const char *text, size_t length)
{
    static const int64_t year_0_ms = -62167219200000, year_10000_ms = 253402300800000;
    int64_t wall_ms, again;
    char written[CLOCK_TEXT_SIZE];
    (void)length;
    if (!clock_parse(text, &wall_ms))
        return false;
    if (wall_ms >= year_0_ms && wall_ms < year_10000_ms)
        promise(clock_parse(clock_format(written, wall_ms, 3), &again) && again == wall_ms);
    return true;
}

static bool quantity(const char *text, size_t length)
{
    int64_t bytes = 0, whole = 0;
    char written[TEXT_NUMBER_SIZE];
    bool is_size = text_to_bytes(text, &bytes), is_whole = text_to_integer(text, -9, INT32_MAX, &whole);
    double number = strtod(text, NULL);
    (void)length;
    promise(is_size ? bytes > 0 && bytes % strtoll(text, NULL, 10) == 0 : bytes == 0);
    promise(is_whole ? whole >= -9 && whole <= INT32_MAX && (double)whole == number : whole == 0);
    promise(isnan(number) || strtod(text_from_number(written, number), NULL) == number);
    double amount = text_to_quantity(text);
    promise(!is_size || bytes > 1LL << 53 || amount == (double)bytes);
    return is_size || is_whole;
}

static bool utf8(const char *text, size_t length)
{
    char cut[24];
    bool valid = text_is_utf8(text, length);
    TEXT_COPY(cut, text);
    promise(text_is_utf8(cut, strlen(cut)) && (!valid || text_starts_with(text, cut)));
    text_disarm(cut);
    promise(text_is_utf8(cut, strlen(cut)) && !strchr(cut, '\x1b') && !strstr(cut, "\xc2\x9b"));
    return valid;
}

static bool url(const char *text, size_t length)
{
    struct text encoded = { 0 };
    (void)length;
    url_encode(&encoded, text, "");
    char *with_secret = text_format("https://user:%s@host/a?token=%s", encoded.data, encoded.data);
    char *hidden = url_redact(with_secret), *redacted = url_redact(text), *decoded = memory_string(text);
    promise(text_equal(hidden, "https://host/a") && strlen(redacted) <= strlen(text));
    url_decode(encoded.data);
    url_decode(decoded);
    promise(text_equal(encoded.data, text) && strlen(decoded) <= strlen(text));
    free(decoded);
    free(redacted);
    free(hidden);
    free(with_secret);
    text_free(&encoded);
    return url_scheme_length(text) > 0;
}

/* Parsing connects to nothing. libpq's own complaints quote the URL, and so its password. */
static bool database_url(const char *text, size_t length)
{
    char *address = NULL;
    struct ls_error err = { "" };
    (void)length;
    bool accepted = fuzz_accepted(store_address(text, &address, &err), &err);
    promise(accepted ? strchr(address, '/') != NULL : !strstr(err.text, "hunter2"));
    free(address);
    return accepted;
}

/* Words are parted by NULs. */
static bool options(const char *text, size_t length)
{
    char *words[2 * OPTION_LIST_SIZE] = { "lockstep" };
    int count = 1;
    for (const char *at = text; at < text + length && count < (int)LS_COUNT(words); at += strlen(at) + 1)
        words[count++] = (char *)at;
    bool flag = false;
    const char *name = text;
    int64_t number = 1;
    struct option_list sets = { 0 }, operands = { 0 };
    const struct option_spec table[] = {
        { "json", .flag = &flag },
        { "name", 'n', .text = &name },
        { "set", .list = &sets },
        { "top", .integer = &number, .low = 1, .high = 9 },
        { 0 },
    };
    struct ls_error err = { "" };
    bool accepted = fuzz_accepted(options_parse(count, words, table, &operands, &err), &err);
    promise(number >= 1 && number <= 9 && name >= text && name <= text + length);
    promise(sets.count + operands.count + flag < (size_t)count);
    return accepted;
}

static bool volume_path(const char *text, size_t length)
{
    int attempt = -1, rank = -1, attempt_again;
    int64_t step = -1, step_again;
    (void)length;
    promise(layout_parse_attempt(text) >= -1);
    if (layout_parse_spool(text, &attempt, &rank))
        promise(attempt >= 0 && rank >= 0);
    if (!layout_parse_checkpoint(text, &attempt, &step))
        return false;
    char *path = layout_checkpoint("run", attempt, step, false);
    promise(attempt >= 0 && step >= 0 && layout_parse_checkpoint(path, &attempt_again, &step_again));
    promise(attempt_again == attempt && step_again == step);
    free(path);
    return true;
}

static const struct fuzz_part parts[] = {
    { 'y', yaml }, { 'j', json },         { 't', time_of_day }, { 'q', quantity },    { 'c', utf8 },
    { 'u', url },  { 'd', database_url }, { 'o', options },     { 'v', volume_path },
};
FUZZ_TARGET(parts)
