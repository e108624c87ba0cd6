/* One thread's training on batches of edges: negatives, scores, loss, gradients and Adagrad. Any number of
 * learners may update the same vectors and shared parameters at once, without locks. */
#pragma once

#include "worker/graph/files/model.h"

enum graph_loss { GRAPH_LOSS_RANKING, GRAPH_LOSS_LOGISTIC, GRAPH_LOSS_SOFTMAX, GRAPH_LOSS_COUNT };

struct learner_settings {
    enum graph_loss loss;
    float margin, regularization;
    size_t batch_negatives, uniform_negatives;
    size_t most_edges; /* In a batch. */
};

/* What a bucket's edges refer to. */
struct learner_tables {
    /* [side][type], or NULL where no relation needs it. Both sides may be the same. */
    struct embeddings *embeddings[SIDE_COUNT][GRAPH_MOST_TYPES];
    float *shared, *shared_squares;
};

struct learner_batch {
    /* In random order, of any relations. The learner may reorder them. Relations that are not dynamic each
     * make an update of their own, with negatives from their own edges: batches of one relation train best.
     */
    struct edge *edges;
    size_t count;
    float rate, relation_rate;
    uint64_t seed; /* Of its negatives. */
};

struct learner;

/* `schema` must outlive it. All its memory is set aside here; learner_bytes says how much that is. */
LS_MUST_USE ls_status learner_new(const struct graph_schema *schema, const struct learner_settings *settings,
                                  struct learner **out, struct ls_error *err);
size_t learner_bytes(const struct graph_schema *schema, const struct learner_settings *settings);
void learner_free(struct learner *learner); /* Accepts NULL. */

/* For tests: a version other than the fastest, and as little room for scores as a huge table leaves. */
struct kernels;
void learner_use_kernels(struct learner *learner, const struct kernels *kernels);
void learner_keep_fewer_scores(struct learner *learner);

/* Returns the loss, summed over the edges and both sides, without the penalty. */
double learner_train(struct learner *learner, const struct learner_tables *tables,
                     const struct learner_batch *batch);
