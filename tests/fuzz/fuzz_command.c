/* The command's own notations, and what git and kubectl print. Neither of them is started. */
#include "cli/bench/loop.h"
#include "cli/data/shard.h"
#include "tests/fuzz/fuzz.h"

/* For their private parsers. */
#include "cli/cluster/kubectl.c"  /* NOLINT(bugprone-suspicious-include) */
#include "cli/cluster/tunnel.c"   /* NOLINT(bugprone-suspicious-include) */
#include "cli/local/provenance.c" /* NOLINT(bugprone-suspicious-include) */

static bool shard(const char *text, size_t length)
{
    struct data_shard parsed = { 0 };
    struct ls_error err = { "" };
    (void)length;
    bool accepted = fuzz_accepted(data_shard_parse(&parsed, text, &err), &err);
    promise(!accepted || (parsed.rank >= 0 && parsed.rank < parsed.ranks && parsed.ranks <= INT32_MAX));
    return accepted;
}

static bool bench_size(const char *text, size_t length)
{
    struct bench_plan plan;
    struct ls_error err = { "" };
    (void)length;
    bool accepted = fuzz_accepted(bench_plan_sizes(&plan, &(struct option_list){ { text }, 1 }, &err), &err);
    promise(!accepted || (plan.most_bytes <= 16ULL << 30 && plan.most_bytes % sizeof(float) == 0));
    return accepted;
}

/* Every record must be one that Postgres takes. */
static bool git_status(const char *text, size_t length)
{
    struct text records = { 0 };
    (void)length;
    add_git_facts(&records, text);
    promise(text_is_utf8(records.data, records.length));
    for (const char *line = records.data; *line; line = strchr(line, '\n') + 1) {
        cJSON *record = fuzz_json(line, strcspn(line, "\n"));
        promise(json_string(record, "value", NULL) != NULL);
        cJSON_Delete(record);
    }
    bool has_commit = strstr(records.data, "git_commit") != NULL;
    text_free(&records);
    return has_commit;
}

static bool recorded_word(const char *text, size_t length)
{
    char *word = provenance_word(text);
    (void)length;
    promise(text_is_utf8(word, strlen(word)));
    bool masked = strstr(word, ":***@") != NULL;
    free(word);
    return masked;
}

static bool kubectl_output(const char *text, size_t length)
{
    char path[FUZZ_PATH_SIZE];
    int output = fuzz_file(path, text, length);
    struct tunnel tunnel = { .hosts.count = 2 };
    struct ls_error err = { "" };
    describe_failure(output, 1, &err);
    promise(!fuzz_accepted(LS_IO, &err) && !strchr(err.text, '\n'));
    bool announced = read_ports(&tunnel, output);
    close(output);
    return announced;
}

static const struct fuzz_part parts[] = {
    { 's', shard }, { 'b', bench_size }, { 'g', git_status }, { 'w', recorded_word }, { 'k', kubectl_output },
};
FUZZ_TARGET(parts)
