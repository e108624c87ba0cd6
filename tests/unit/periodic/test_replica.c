#include "tests/unit/support.h"

#include "worker/sync/replica.h"

enum { FEATURES = 1 << 16, ROWS = 3, LAST = FEATURES - 1 };

/* Takes a step on one row, with a gradient of 1 for each of its features, which it adds to `sums`. */
static void step_on(struct replica *replica, const struct job *job, int64_t row, float *sums)
{
    const struct dataset *data = &job->splits[SPLIT_TRAIN].data;
    struct batch batch = batch_of_step(job, row, 0);
    struct ls_error err;
    assert_ok(replica_begin(replica, &batch, &err), err);
    for (uint64_t at = data->row_starts[row]; at < data->row_starts[row + 1]; at++)
        replica->gradient.weights[0][replica->gradient.slots[data->columns[at]]] += 1;
    replica_add_gradient(replica, sums);
    replica_step(replica);
}

static void assert_touched(struct replica *replica, const uint32_t *expected, size_t expected_count)
{
    size_t count = 0;
    const uint32_t *keys = replica_take_touched(replica, &count);
    assert_int_equal(count, expected_count);
    assert_memory_equal(keys, expected, count * sizeof *keys);
}

static void a_keyed_replica_changes_and_tells_only_the_rows_of_its_shares(void **state)
{
    struct run_spec spec = {
        .model = { .type = "linear", .regression = true },
        .optimizer = { .type = "sgd", .learning_rate = 0.5, .schedule.type = "constant" },
        .batch_size = 1,
    };
    struct job job = { .spec = &spec, .workers = 1 };
    job.splits[SPLIT_TRAIN].data = (struct dataset){ .layout = DATASET_SPARSE,
                                                     .rows = ROWS,
                                                     .features = FEATURES,
                                                     .row_starts = (uint64_t[]){ 0, 2, 4, 5 },
                                                     .columns = (uint32_t[]){ 0, 7, 7, LAST, 7 } };
    static float sums[2 * FEATURES];
    struct optimizer optimizer;
    struct replica *replica = NULL;
    struct ls_error err;
    (void)state;
    assert_ok(model_shape(&job.model, &spec.model, FEATURES, 0, &err), err);
    assert_ok(optimizer_init(&optimizer, &spec, &job.model, ROWS, ROWS, &err), err);
    optimizer_prepare(&optimizer, 0);
    assert_ok(replica_open(&job, &optimizer, &replica, &err), err);
    require(replica->keyed);

    step_on(replica, &job, 0, sums);
    step_on(replica, &job, 1, sums);
    assert_touched(replica, (uint32_t[]){ 0, 7, LAST }, 3);
    assert_touched(replica, (uint32_t[]){ 0 }, 0);
    step_on(replica, &job, 2, sums);
    assert_touched(replica, (uint32_t[]){ 7 }, 1);
    for (size_t i = 0; i < job.model.parameter_count; i++) {
        require(sums[i] == (float)(i == 7 ? 3 : i == 0 || i == LAST));
        require(replica->parameters[i] == -sums[i] / 2);
    }
    replica_close(replica);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_keyed_replica_changes_and_tells_only_the_rows_of_its_shares),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
