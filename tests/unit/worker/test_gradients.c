/* Each model's gradient against finite differences of a separate forward pass in double precision. */
#include "tests/unit/support.h"

#include <math.h>

#include "worker/math/hash.h"
#include "worker/model/network.h"

enum { ROWS = 7, FEATURES = 5, WIDEST = 8, MOST_PARAMETERS = 256 };

static float dense_values[ROWS * FEATURES], sparse_values[ROWS * FEATURES], targets[ROWS];
static uint32_t columns[ROWS * FEATURES];
static uint64_t row_starts[ROWS + 1];

static struct examples make_examples(bool sparse, size_t classes)
{
    size_t entries = 0;
    for (size_t i = 0; i < (size_t)ROWS * FEATURES; i++) {
        dense_values[i] = i % 3 == 0 ? 0 : 2 * hash_signed_unit(1, i);
        if (dense_values[i] != 0) {
            sparse_values[entries] = dense_values[i];
            columns[entries++] = i % FEATURES;
        }
        row_starts[i / FEATURES + 1] = entries;
    }
    for (size_t row = 0; row < ROWS; row++)
        targets[row] = classes ? (float)(row % classes) : hash_signed_unit(2, row);
    struct dataset data = { sparse ? DATASET_SPARSE : DATASET_FLOATS,
                            ROWS,
                            FEATURES,
                            .values = sparse ? sparse_values : dense_values,
                            .row_starts = row_starts,
                            .columns = columns };
    return (struct examples){ data, targets };
}

static double reference_row_loss(const struct model *model, const double *z, double target)
{
    double total = 0;
    if (!model->classes)
        return (z[0] - target) * (z[0] - target) / 2;
    if (model->loss == &loss_squared_hinge) {
        for (size_t i = 0; i < model->outputs; i++)
            total += pow(fmax(0, 1 - (target == (double)(model->outputs == 1 ? 1 : i) ? z[i] : -z[i])), 2);
        return total;
    }
    if (model->outputs == 1)
        return log(1 + exp(target == 1 ? -z[0] : z[0]));
    for (size_t i = 0; i < model->outputs; i++)
        total += exp(z[i]);
    return log(total) - z[(size_t)target];
}

static double reference_loss(const struct model *model, const double *parameters)
{
    double total = 0;
    for (size_t row = 0; row < ROWS; row++) {
        double in[WIDEST] = { 0 }, out[WIDEST] = { 0 };
        for (size_t i = 0; i < FEATURES; i++)
            in[i] = dense_values[row * FEATURES + i];
        for (const struct layer *layer = model->layers; layer < model->layers + model->layer_count; layer++) {
            for (size_t j = 0; j < layer->outputs; j++) {
                out[j] = model->intercept ? parameters[layer->bias + j] : 0;
                for (size_t i = 0; i < layer->inputs; i++)
                    out[j] += in[i] * parameters[layer->weights + i * layer->outputs + j];
            }
            for (size_t j = 0; j < layer->outputs; j++)
                in[j] = fmax(out[j], 0);
        }
        total += reference_row_loss(model, out, targets[row]);
    }
    return total / ROWS;
}

/* In two batches, so that both setting and adding to the gradient are checked. */
static double compute(const struct model *model, const struct examples *examples, const float *parameters,
                      float *gradient)
{
    struct ls_error err;
    struct network *network = NULL;
    struct gradient blocks = gradient_flat(model, gradient);
    double loss = 0;
    assert_ok(network_new(model, examples->data.layout != DATASET_SPARSE, &network, &err), err);
    for (int repeat = 0; repeat < 2; repeat++) {
        network_load_range(network, examples, 0, 4);
        network_forward(network, parameters);
        loss = network_loss(network, 1.0F / ROWS);
        network_backward(network, parameters, &blocks, false);
    }
    memcpy(network_rows(network), (size_t[]){ 6, 4, 5 }, 3 * sizeof(size_t));
    network_load(network, examples, 3);
    network_forward(network, parameters);
    loss += network_loss(network, 1.0F / ROWS);
    network_backward(network, parameters, &blocks, true);
    network_free(network);
    return loss / ROWS;
}

static void check_model(const struct spec_model *spec, size_t classes, bool sparse)
{
    struct ls_error err;
    struct model model;
    struct examples examples = make_examples(sparse, classes);
    float parameters[MOST_PARAMETERS] = { 0 }, gradient[MOST_PARAMETERS] = { 0 };
    double exact[MOST_PARAMETERS] = { 0 }, largest = 0;
    assert_ok(model_shape(&model, spec, FEATURES, classes, &err), err);
    require(model.parameter_count <= MOST_PARAMETERS);
    for (size_t i = 0; i < (spec->intercept ? model.parameter_count : model.weight_count); i++)
        exact[i] = parameters[i] = hash_signed_unit(3, i);
    require(fabs(compute(&model, &examples, parameters, gradient) - reference_loss(&model, exact)) < 1e-5);

    for (size_t i = 0; i < model.parameter_count; i++) {
        exact[i] = parameters[i] + 1e-6;
        double above = reference_loss(&model, exact);
        exact[i] = parameters[i] - 1e-6;
        double slope = (above - reference_loss(&model, exact)) / 2e-6;
        exact[i] = parameters[i];
        largest = fmax(largest, fabs(slope));
        if (!(fabs(gradient[i] - slope) <= 1e-6 + 1e-5 * fabs(slope)))
            fail_now("%s, %zu classes, sparse %d: parameter %zu has %g, not %g", spec->type, classes, sparse,
                     i, gradient[i], slope);
    }
    assert_true(largest > 0.01);
}

static void gradients_match_finite_differences(void **state)
{
    static const struct {
        struct spec_model spec;
        size_t classes;
    } cases[] = {
        { { "logistic" }, 2 },
        { { "logistic" }, 3 },
        { { "svm" }, 2 },
        { { "svm" }, 4 },
        { { "linear", true }, 0 },
        { { "mlp", false, { 6 }, 1 }, 2 },
        { { "mlp", false, { 7, 6 }, 2 }, 3 },
        { { "mlp", true, { 6, 4 }, 2 }, 0 },
    };
    (void)state;
    for (size_t i = 0; i < LS_COUNT(cases); i++) {
        for (int variant = 0; variant < 4; variant++) {
            struct spec_model spec = cases[i].spec;
            spec.intercept = variant & 1;
            check_model(&spec, cases[i].classes, variant & 2);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = { cmocka_unit_test(gradients_match_finite_differences) };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
