#include "run/graph_defaults.h"

static bool is_matrix(const char *op)
{
    return text_equal(op, "linear") || text_equal(op, "affine");
}

static bool has_matrices(const cJSON *model, const char *op)
{
    const cJSON *relation, *relations = json_get(model, "relations");
    cJSON_ArrayForEach(relation, relations)
        if (is_matrix(json_string(relation, "operator", op)))
            return true;
    return !relations && is_matrix(op);
}

/* Under dot a translation adds the same to a candidate whatever the other end is. The scores of cos lie too
 * close together for a softmax. N3 is made for products, and only shrinks distances. */
static void add_model_defaults(cJSON *defaults, const cJSON *model)
{
    const char *op = json_string(model, "operator", "complex_diagonal");
    const char *comparator = json_string(model, "comparator", text_equal(op, "translation") ? "l2" : "dot");
    bool cosine = text_equal(comparator, "cos");
    const char *loss =
        json_string(model, "loss", cosine || json_get(model, "margin") ? "ranking" : "softmax");
    bool penalized = text_equal(comparator, "dot") && !has_matrices(model, op);
    json_set_number(defaults, "model.dimension", 200);
    json_set_string(defaults, "model.operator", op);
    json_set_string(defaults, "model.comparator", comparator);
    json_set_string(defaults, "model.loss", loss);
    if (text_equal(loss, "ranking"))
        json_set_number(defaults, "model.margin", cosine ? 0.1 : 1);
    json_set_number(defaults, "model.batchNegatives", json_integer(model, "uniformNegatives", 1) ? 0 : 50);
    json_set_number(defaults, "model.uniformNegatives", 200);
    json_set_bool(defaults, "model.allNegatives", false);
    json_set_number(defaults, "model.regularization",
                    !penalized                     ? 0
                    : text_equal(loss, "logistic") ? 0.001
                                                   : 0.01);
    json_set_bool(defaults, "model.bias", false);
    json_set_bool(defaults, "model.globalEmbedding", false);
    json_set_number(defaults, "model.initScale", 0.001);
}

/* Adagrad's first step moves every number by the whole rate, which would wipe out an identity matrix. The
 * factors of a product start at 1 and have far to go: many must change their sign. */
static void add_rate_defaults(cJSON *defaults, const cJSON *spec)
{
    const char *op = json_string(defaults, "model.operator", json_string(spec, "model.operator", ""));
    bool matrices = has_matrices(json_get(spec, "model"), op);
    bool products = !matrices && text_ends_with(op, "diagonal");
    bool inherits = json_get(spec, "checkpoint.from") != NULL;
    if (!inherits)
        json_set_number(defaults, "optimizer.learningRate", products ? 0.2 : 0.1);
    if (matrices)
        json_set_number(defaults, "optimizer.relationLearningRate",
                        json_number(spec, "optimizer.learningRate", 0.1) / 10);
    else if (products && !inherits && !json_get(spec, "optimizer.learningRate"))
        json_set_number(defaults, "optimizer.relationLearningRate", 0.5);
}

void graph_defaults_add(cJSON *defaults, const cJSON *spec)
{
    /* A model that goes on from a checkpoint takes what the manifest leaves open from that. */
    if (!json_get(spec, "checkpoint.from"))
        add_model_defaults(defaults, json_get(spec, "model"));
    json_set_string(defaults, "optimizer.type", "adagrad");
    add_rate_defaults(defaults, spec);
    json_set_number(defaults, "training.batchSize", 1000);
}
