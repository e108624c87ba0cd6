#include "run/spec.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/url.h"

const char *const split_names[SPLIT_COUNT] = { "train", "validation", "test" };

static void read_data(struct spec_data *data, const cJSON *document)
{
    for (int split = 0; split < SPLIT_COUNT; split++) {
        const cJSON *source = json_get(document, split_names[split]);
        data->splits[split] = (struct spec_source){
            .path = json_string(source, "path", NULL),
            .format = json_string(source, "format", NULL),
            .labels = json_string(source, "labels", NULL),
            .checksum = json_string(source, "checksum", NULL),
        };
    }
    data->label = json_get(document, "label");
    data->features = json_get(document, "features");
    data->fractions[SPLIT_VALIDATION] = json_number(document, "validationFraction", 0);
    data->fractions[SPLIT_TEST] = json_number(document, "testFraction", 0);
    data->filter = json_string(document, "filter", NULL);
    data->transforms = json_get(document, "transforms");
    data->label_map = json_get(document, "labelMap");
    data->csv = json_get(document, "csv");
    data->s3 = json_get(document, "s3");
    data->cache = json_get(document, "cache");
    data->shuffle_mode = json_string(document, "shuffle", NULL);
    data->shuffle = !text_equal(data->shuffle_mode, "none");
    data->shuffle_buffer = json_integer(document, "shuffleBuffer", 0);
    data->entities = json_string(document, "entities", NULL);
    data->weight = json_get(document, "weight");
}

static void read_model(struct spec_model *model, const cJSON *document)
{
    model->type = json_string(document, "type", "");
    model->regression = text_equal(model->type, "linear") || spec_is_factorization(model) ||
                        text_equal(json_string(document, "task", NULL), "regression");
    const cJSON *width;
    cJSON_ArrayForEach(width, json_get(document, "hidden"))
        if (model->hidden_count < RUN_MOST_HIDDEN_LAYERS)
            model->hidden[model->hidden_count++] = (size_t)LS_MAX(width->valueint, 1);
    model->l1 = json_number(document, "l1", 0);
    model->l2 = json_number(document, "l2", 0);
    model->intercept = json_bool(document, "intercept", false);
    model->dimension = (size_t)json_integer(document, "dimension", 0);
    model->regularization = json_number(document, "regularization", 0);
    model->non_negative = json_bool(document, "nonNegative", false);
    model->graph = (struct spec_graph){ document, (size_t)json_integer(document, "partitions", 0) };
}

static struct spec_optimizer read_optimizer(const cJSON *document)
{
    return (struct spec_optimizer){
        .type = json_string(document, "type", ""),
        .learning_rate = json_number(document, "learningRate", 0),
        .momentum = json_number(document, "momentum", 0),
        .weight_decay = json_number(document, "weightDecay", 0),
        .beta1 = json_number(document, "beta1", 0),
        .beta2 = json_number(document, "beta2", 0),
        .epsilon = json_number(document, "epsilon", 0),
        .schedule.type = json_string(document, "schedule.type", ""),
        .schedule.warmup_steps = json_integer(document, "schedule.warmupSteps", 0),
        .schedule.every_epochs = json_integer(document, "schedule.everyEpochs", 0),
        .schedule.factor = json_number(document, "schedule.factor", 0),
        .history = (size_t)json_integer(document, "history", 0),
        .tolerance = json_number(document, "tolerance", 0),
        .relation_rate = json_number(document, "relationLearningRate", -1),
    };
}

static int64_t read_bytes(const cJSON *document, const char *path, double otherwise)
{
    const char *quantity = json_string(document, path, NULL);
    double bytes = quantity ? text_to_quantity(quantity) : json_number(document, path, otherwise);
    return (int64_t)fmin(ceil(bytes), 0x1p62);
}

/* The default of alpha is not frozen with the others, since it must follow a change of the worker count. */
static struct spec_sync read_sync(const cJSON *document, int workers)
{
    return (struct spec_sync){
        .strategy = json_string(document, "strategy", "allreduce"),
        .period = json_integer(document, "period", 1),
        .staleness = cJSON_IsString(json_get(document, "staleness")) ? STALENESS_UNBOUNDED
                                                                     : json_integer(document, "staleness", 0),
        .alpha = json_number(document, "alpha", 0.9 / LS_MAX(workers, 1)),
        .cache.enabled = json_bool(document, "cache.enabled", false),
        .cache.bytes = read_bytes(document, "cache.size", 0),
        .cache.refresh = json_string(document, "cache.refresh", "clock"),
        .cache.every_steps = json_integer(document, "cache.everySteps", 0),
        .cache.every_ms = json_integer(document, "cache.everyMilliseconds", 0),
    };
}

void spec_read(struct run_spec *spec, const cJSON *document)
{
    /* The definition does not bound what is in the template. */
    int64_t grace_seconds = json_integer(document, "podTemplate.spec.terminationGracePeriodSeconds", 30);
    *spec = (struct run_spec){
        .workers = (int)json_integer(document, "workers", 0),
        .seed = (uint64_t)json_integer(document, "seed", 0),
        .volume.claim_name = json_string(document, "volume.claimName", NULL),
        .volume.size = json_string(document, "volume.size", NULL),
        .volume.storage_class_name = json_string(document, "volume.storageClassName", NULL),
        .volume.access_mode = json_string(document, "volume.accessMode", NULL),
        .volume.retain = json_bool(document, "volume.retain", true),
        .optimizer = read_optimizer(json_get(document, "optimizer")),
        .goal.metric = json_string(document, "goal.metric", NULL),
        .goal.at_least = json_get(document, "goal.atLeast") != NULL,
        .goal.value = json_number(document, "goal.atLeast", json_number(document, "goal.atMost", 0)),
        .epochs = json_integer(document, "training.epochs", 0),
        .max_steps = json_integer(document, "training.maxSteps", 0),
        .batch_size = (size_t)json_integer(document, "training.batchSize", 0),
        .threads = (int)json_integer(document, "training.threads", 0),
        .evaluate_every_steps = json_integer(document, "evaluation.everySteps", 0),
        .evaluate_offline = json_bool(document, "evaluation.offline", false),
        .transport = json_string(document, "sync.transport", ""),
        .sync_timeout_ms = 1000 * json_integer(document, "sync.timeoutSeconds", 0),
        .resources = json_get(document, "resources"),
        .memory_limit_bytes = read_bytes(document, "resources.limits.memory", 0),
        .pod_template = json_get(document, "podTemplate"),
        .volume.enabled = json_bool(document, "volume.enabled", true),
        .checkpoint.every_ms = 1000 * json_integer(document, "checkpoint.everySeconds", 0),
        .checkpoint.every_steps = json_integer(document, "checkpoint.everySteps", 0),
        .checkpoint.keep = (size_t)json_integer(document, "checkpoint.keep", 1),
        .checkpoint.from = json_string(document, "checkpoint.from", NULL),
        .sample_seconds = json_number(document, "metrics.sampleSeconds", 1),
        .spool_limit_bytes = read_bytes(document, "metrics.spoolLimit", 256 << 20),
        .custom = !json_get(document, "model"),
        .image = json_string(document, "image", NULL),
        .files = json_string(document, "files", NULL),
        .command = json_get(document, "command"),
        .env = json_get(document, "env"),
        .processes_per_worker = (int)json_integer(document, "processesPerWorker", 1),
        .suspend = json_bool(document, "suspend", false),
        .grace_ms = 1000 * LS_MIN(LS_MAX(grace_seconds, 0), INT32_MAX),
        .active_deadline_ms = 1000 * json_integer(document, "activeDeadlineSeconds", 0),
        .stall_ms = 1000 * json_integer(document, "stallSeconds", 0),
        .ttl_ms = 1000 * json_integer(document, "ttlSecondsAfterFinished", -1),
        .max_restarts = (int)json_integer(document, "maxRestarts", 0),
        .start_deadline_ms = 1000 * json_integer(document, "startDeadlineSeconds", 0),
    };
    spec->sync = read_sync(json_get(document, "sync"), spec->workers);
    read_data(&spec->data, json_get(document, "data"));
    read_model(&spec->model, json_get(document, "model"));
}

void spec_redact_urls(cJSON *document)
{
    static const char *const keys[] = { "path", "labels" };
    for (int split = 0; split < SPLIT_COUNT; split++) {
        cJSON *source = json_member(json_get(document, "data"), split_names[split]);
        for (size_t i = 0; i < LS_COUNT(keys); i++) {
            char *shown = url_redact(json_string(source, keys[i], ""));
            if (*shown)
                cJSON_SetValuestring(json_member(source, keys[i]), shown);
            free(shown);
        }
    }
}
