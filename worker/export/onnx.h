/* Builds an ONNX model, node by node, in opset 13 and ai.onnx.ml 2. A value is known by its name, which the
 * graph owns. */
#pragma once

#include "base/text.h"

enum onnx_type {
    ONNX_FLOAT = 1,
    ONNX_UINT8 = 2,
    ONNX_INT64 = 7,
    ONNX_STRING = 8,
    ONNX_DOUBLE = 11,
};

/* Starts as { 0 }. */
struct onnx_graph {
    struct text nodes, constants, ports, properties;
    struct text attributes; /* Of the next node. */
    void *names;
    size_t value_count;
    bool uses_ml;
};

/* An input or output. A batch axis of any length comes before `shape`. */
struct onnx_port {
    const char *name; /* Underscores are added while it is empty or taken. */
    enum onnx_type type;
    const size_t *shape;
    size_t axes;
    const char *description;
};

/* Add all inputs first, so that they keep their names. */
const char *onnx_input(struct onnx_graph *graph, const struct onnx_port *port);
void onnx_output(struct onnx_graph *graph, const struct onnx_port *port, const char *value);

/* For ONNX_STRING, `values` is an array of C strings. */
const char *onnx_constant(struct onnx_graph *graph, enum onnx_type type, const void *values,
                          const size_t *shape, size_t axes);
const char *onnx_vector(struct onnx_graph *graph, enum onnx_type type, const void *values, size_t count);

const char *onnx_node(struct onnx_graph *graph, const char *operation, const char *const *inputs,
                      size_t count);
#define ONNX_NODE(graph, operation, ...) \
    onnx_node(graph, operation, (const char *[]){ __VA_ARGS__ }, \
              sizeof(const char *[]){ __VA_ARGS__ } / sizeof(const char *))

const char *onnx_cast(struct onnx_graph *graph, const char *value, enum onnx_type type);
/* To the shape [batch, width]. */
const char *onnx_as_matrix(struct onnx_graph *graph, const char *value, size_t width);
/* From the shape [batch, 1]. */
const char *onnx_as_vector(struct onnx_graph *graph, const char *value);
/* Matrices, side by side. */
const char *onnx_join(struct onnx_graph *graph, const char *const *values, size_t count);
/* The place of each row's first greatest value, as [batch, 1]. */
const char *onnx_greatest(struct onnx_graph *graph, const char *value);
/* Strings to int64. No key may come twice. */
const char *onnx_look_up(struct onnx_graph *graph, const char *value, char *const *keys,
                         const int64_t *numbers, size_t count, int64_t otherwise);

void onnx_property(struct onnx_graph *graph, const char *key, const char *value);
/* Appends the model's file to `out`, and frees the graph. */
void onnx_finish(struct onnx_graph *graph, const char *name, struct text *out);
