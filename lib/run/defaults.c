/* The defaults that depend on other fields, which the definition cannot express. */
#include "run/graph_defaults.h"
#include "run/manifest.h"

/* Late updates keep the centre of these astir, until a falling rate lets it come to rest. */
static bool is_asynchronous(const cJSON *spec)
{
    const char *strategy = json_string(spec, "sync.strategy", NULL);
    return text_equal(strategy, "asgd") || text_equal(strategy, "downpour");
}

/* Adam takes steps of one length however noisy the gradient, so the mean of several workers' steps is shorter
 * than one step on all their rows. The centre of easgd also trails the workers. */
static double mlp_adam_rate(const cJSON *spec)
{
    const char *strategy = json_string(spec, "sync.strategy", NULL);
    if (is_asynchronous(spec))
        return 0.002;
    return text_equal(strategy, "easgd") ? 0.003 : text_equal(strategy, "local-sgd") ? 0.002 : 0.001;
}

/* Where updates can be stale, a late one at the full rate may spoil the last model. A graph's rate that was
 * chosen elsewhere, such as for PyTorch-BigGraph, is meant to stay. */
static bool should_decay(const cJSON *spec)
{
    if (text_equal(json_string(spec, "model.type", NULL), "graph"))
        return !json_get(spec, "optimizer.learningRate") && !json_get(spec, "checkpoint.from");
    return is_asynchronous(spec);
}

static void add_schedule_defaults(cJSON *defaults, const cJSON *spec)
{
    bool has_steps =
        json_get(spec, "optimizer.schedule.everyEpochs") || json_get(spec, "optimizer.schedule.factor");
    const char *schedule = json_string(spec, "optimizer.schedule.type",
                                       has_steps            ? "step"
                                       : should_decay(spec) ? "cosine"
                                                            : "constant");
    json_set_string(defaults, "optimizer.schedule.type", schedule);
    json_set_number(defaults, "optimizer.schedule.warmupSteps", 0);
    if (text_equal(schedule, "step")) {
        json_set_number(defaults, "optimizer.schedule.everyEpochs", 10);
        json_set_number(defaults, "optimizer.schedule.factor", 0.1);
    }
}

static void add_minibatch_defaults(cJSON *defaults, const cJSON *spec, const char *optimizer, bool is_mlp)
{
    bool adam = text_equal(optimizer, "adam");
    json_set_number(defaults, "optimizer.learningRate", !adam ? 0.05 : is_mlp ? mlp_adam_rate(spec) : 0.01);
    json_set_number(defaults, "optimizer.weightDecay", 0);
    if (adam) {
        json_set_number(defaults, "optimizer.beta1", 0.9);
        json_set_number(defaults, "optimizer.beta2", 0.999);
    }
    if (text_equal(optimizer, "sgd"))
        json_set_number(defaults, "optimizer.momentum", 0);
    else
        json_set_number(defaults, "optimizer.epsilon", 1e-8);
    add_schedule_defaults(defaults, spec);
    json_set_number(defaults, "training.epochs", is_mlp && is_asynchronous(spec) ? 15 : 10);
    json_set_number(defaults, "training.batchSize", 256);
}

/* Replaces some of the minibatch defaults. Vectors that are bounded, or must carry the mean too, bear less of
 * a penalty. Adagrad's epsilon is a quarter of one rating's share of the gradient, so that an id's first
 * steps follow the size of its error and not only the sign. */
static void add_factorization_defaults(cJSON *defaults, const cJSON *spec, const char *optimizer)
{
    bool has_biases = json_bool(spec, "model.intercept", true),
         bounded = json_bool(spec, "model.nonNegative", false);
    bool has_vectors = json_integer(spec, "model.dimension", 1) > 0;
    json_set_number(defaults, "model.dimension", 64);
    json_set_number(defaults, "model.regularization",
                    !has_biases || !has_vectors ? 0.01
                    : bounded                   ? 0.05
                                                : 0.1);
    json_set_bool(defaults, "model.nonNegative", false);
    json_set_number(defaults, "training.epochs", 20);
    if (text_equal(optimizer, "adagrad"))
        json_set_number(
            defaults, "optimizer.epsilon",
            0.25 / json_number(spec, "training.batchSize", json_number(defaults, "training.batchSize", 1)));
    else
        json_set_number(defaults, "optimizer.learningRate", text_equal(optimizer, "adam") ? 0.001 : 0.5);
}

static bool is_factorization(const cJSON *spec)
{
    return text_equal(json_string(spec, "model.type", NULL), "factorization");
}

/* Leaves only what `spec` does not say itself. */
static void drop_given(cJSON *defaults, const cJSON *spec)
{
    for (cJSON *member = defaults->child, *next; member; member = next) {
        const cJSON *given = json_member(spec, member->string);
        next = member->next;
        if (given && cJSON_IsObject(member))
            drop_given(member, given);
        if (given && !(cJSON_IsObject(member) && member->child))
            cJSON_Delete(cJSON_DetachItemViaPointer(defaults, member));
    }
}

/* One that uses the settings that were given. */
static const char *implied_optimizer(const cJSON *spec, bool is_mlp)
{
    static const char *const minibatch_settings[] = { "optimizer.learningRate", "optimizer.schedule",
                                                      "optimizer.weightDecay",  "optimizer.beta1",
                                                      "optimizer.beta2",        "optimizer.epsilon",
                                                      "training.batchSize" };
    if (json_get(spec, "optimizer.momentum"))
        return "sgd";
    if (is_factorization(spec))
        return json_get(spec, "optimizer.beta1") || json_get(spec, "optimizer.beta2") ? "adam" : "adagrad";
    for (size_t i = 0; i < LS_COUNT(minibatch_settings); i++)
        if (json_get(spec, minibatch_settings[i]))
            return "adam";
    if (!text_equal(json_string(spec, "sync.strategy", "allreduce"), "allreduce"))
        return "adam";
    return is_mlp && !json_get(spec, "optimizer.history") && !json_get(spec, "optimizer.tolerance") ? "adam"
                                                                                                    : "lbfgs";
}

/* Between refreshes every worker corrects the same error in a hot row, and the owner adds up their
 * corrections. So more workers must refresh sooner, and so must SGD, whose steps are the longest. */
static void add_server_defaults(cJSON *defaults, const cJSON *spec, const char *optimizer)
{
    int64_t workers = LS_MAX(json_integer(spec, "workers", 1), 1);
    bool is_sgd = text_equal(optimizer, "sgd");
    const char *refresh = json_string(spec, "sync.cache.refresh",
                                      json_get(spec, "sync.cache.everyMilliseconds") ? "age" : "clock");
    json_set_number(defaults, "sync.staleness", is_factorization(spec) && workers > 1 && !is_sgd ? 4096 : 0);
    /* Every step changes all of a network's dense layers, so copies of them cost accuracy and save little. */
    bool is_mlp = text_equal(json_string(spec, "model.type", NULL), "mlp");
    json_set_bool(defaults, "sync.cache.enabled", !is_mlp || json_get(spec, "sync.cache"));
    json_set_string(defaults, "sync.cache.size", "64Mi");
    json_set_string(defaults, "sync.cache.refresh", refresh);
    if (text_equal(refresh, "age"))
        json_set_number(defaults, "sync.cache.everyMilliseconds", 10);
    else
        json_set_number(defaults, "sync.cache.everySteps", (double)LS_MAX((is_sgd ? 16 : 64) / workers, 2));
}

static void add_sync_defaults(cJSON *defaults, const cJSON *spec, const char *optimizer)
{
    static const struct {
        const char *strategy;
        int period;
    } periods[] = {
        { "local-sgd", 32 },
        { "easgd", 16 },

        { "asgd", 16 },
        { "downpour", 16 },
    };
    const char *strategy = json_string(spec, "sync.strategy", NULL);
    for (size_t i = 0; i < LS_COUNT(periods); i++)
        if (text_equal(strategy, periods[i].strategy))
            json_set_number(defaults, "sync.period", periods[i].period);
    if (text_equal(strategy, "parameter-server"))
        add_server_defaults(defaults, spec, optimizer);
}

static void add_network_defaults(cJSON *defaults, const cJSON *spec)
{
    bool is_mlp = text_equal(json_string(spec, "model.type", NULL), "mlp");
    if (is_mlp) {
        json_set(defaults, "model.hidden", cJSON_CreateIntArray((const int[]){ 128 }, 1));
        json_set_string(defaults, "model.task", "classification");
    }
    const char *optimizer = json_string(spec, "optimizer.type", implied_optimizer(spec, is_mlp));
    json_set_string(defaults, "optimizer.type", optimizer);
    if (text_equal(optimizer, "lbfgs")) {
        json_set_number(defaults, "optimizer.history", 10);
        json_set_number(defaults, "optimizer.tolerance", 1e-6);
        json_set_number(defaults, "training.epochs", 1000);
    } else {
        add_minibatch_defaults(defaults, spec, optimizer, is_mlp);
    }
    if (is_factorization(spec))
        add_factorization_defaults(defaults, spec, optimizer);
    add_sync_defaults(defaults, spec, optimizer);
}

cJSON *manifest_dependent_defaults(const cJSON *spec)
{
    cJSON *defaults = cJSON_CreateObject();
    if (!json_get(spec, "model"))
        return defaults;
    json_set_number(defaults, "stallSeconds", 300);
    if (!json_get(spec, "checkpoint.everySteps"))
        json_set_number(defaults, "checkpoint.everySeconds", 60);
    if (text_equal(json_string(spec, "model.type", NULL), "graph")) {
        graph_defaults_add(defaults, spec);
        add_schedule_defaults(defaults, spec);
    } else {
        add_network_defaults(defaults, spec);
    }
    drop_given(defaults, spec);
    return defaults;
}
