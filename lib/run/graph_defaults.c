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
    json_set_number(defaults, "model.batchNegatives", 50);
    json_set_number(defaults, "model.uniformNegatives", 500);
    json_set_bool(defaults, "model.allNegatives", false);
    json_set_number(defaults, "model.regularization",
                    !penalized                     ? 0
                    : text_equal(loss, "logistic") ? 0.005
                                                   : 0.05);
    json_set_bool(defaults, "model.bias", false);
    json_set_bool(defaults, "model.globalEmbedding", false);
    json_set_number(defaults, "model.initScale", 0.001);
}

void graph_defaults_add(cJSON *defaults, const cJSON *spec)
{
    /* A model that goes on from a checkpoint takes what the manifest leaves open from that. */
    if (!json_get(spec, "checkpoint.from"))
        add_model_defaults(defaults, json_get(spec, "model"));
    json_set_string(defaults, "optimizer.type", "adagrad");
    json_set_number(defaults, "optimizer.learningRate", 0.1);
    /* Adagrad's first step moves every number by the whole rate, which would wipe out an identity matrix. */
    if (has_matrices(json_get(spec, "model"), json_string(spec, "model.operator", NULL)))
        json_set_number(defaults, "optimizer.relationLearningRate",
                        json_number(spec, "optimizer.learningRate", 0.1) / 10);
    json_set_number(defaults, "training.batchSize", 1000);
}
