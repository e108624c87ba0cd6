#include "worker/export/onnx.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "worker/export/protobuf.h"

enum { IR_VERSION = 7, OPSET = 13, ML_OPSET = 2 };
static const char ml_domain[] = "ai.onnx.ml";

/* The field numbers of onnx.proto. */
enum {
    MODEL_IR_VERSION = 1,
    MODEL_PRODUCER,
    MODEL_PRODUCER_VERSION,
    MODEL_GRAPH = 7,
    MODEL_OPSET,
    MODEL_PROPERTY = 14
};
enum { OPSET_DOMAIN = 1, OPSET_VERSION };
enum { PROPERTY_KEY = 1, PROPERTY_VALUE };
enum { GRAPH_NODE = 1, GRAPH_NAME, GRAPH_INITIALIZER = 5, GRAPH_INPUT = 11, GRAPH_OUTPUT };
enum { NODE_INPUT = 1, NODE_OUTPUT, NODE_NAME, NODE_OPERATION, NODE_ATTRIBUTE, NODE_DOMAIN = 7 };
enum { ATTRIBUTE_NAME = 1, ATTRIBUTE_INT = 3, ATTRIBUTE_INTS = 8, ATTRIBUTE_STRINGS, ATTRIBUTE_KIND = 20 };
enum { KIND_INT = 2, KIND_INTS = 7, KIND_STRINGS };
enum { TENSOR_DIMS = 1, TENSOR_TYPE, TENSOR_STRINGS = 6, TENSOR_NAME = 8, TENSOR_RAW };
enum { PORT_NAME = 1, PORT_TYPE, PORT_DESCRIPTION };
enum { TYPE_TENSOR = 1, TYPE_ELEMENT = 1, TYPE_SHAPE, SHAPE_DIM = 1, DIM_VALUE = 1, DIM_NAME };

static int compare_names(const void *a, const void *b)
{
    return strcmp(a, b);
}

static const char *claim_name(struct onnx_graph *graph, const char *wanted)
{
    struct text name = { 0 };
    text_add(&name, wanted);
    while (name.length == 0 || tfind(name.data, &graph->names, compare_names))
        text_add(&name, "_");
    tsearch(name.data, &graph->names, compare_names);
    return name.data;
}

static const char *new_name(struct onnx_graph *graph, const char *stem)
{
    char *wanted = text_format("%s_%zu", stem, graph->value_count++);
    const char *name = claim_name(graph, wanted);
    free(wanted);
    return name;
}

static const char *add_port(struct onnx_graph *graph, unsigned field, const struct onnx_port *port)
{
    struct text info = { 0 }, type = { 0 }, tensor = { 0 }, shape = { 0 }, dim = { 0 };
    const char *name = claim_name(graph, port->name);
    protobuf_string(&dim, DIM_NAME, "batch");
    protobuf_message(&shape, SHAPE_DIM, &dim);
    for (size_t i = 0; i < port->axes; i++) {
        protobuf_integer(&dim, DIM_VALUE, (int64_t)port->shape[i]);
        protobuf_message(&shape, SHAPE_DIM, &dim);
    }
    protobuf_integer(&tensor, TYPE_ELEMENT, port->type);
    protobuf_message(&tensor, TYPE_SHAPE, &shape);
    protobuf_message(&type, TYPE_TENSOR, &tensor);
    protobuf_string(&info, PORT_NAME, name);
    protobuf_message(&info, PORT_TYPE, &type);
    protobuf_string(&info, PORT_DESCRIPTION, port->description);
    protobuf_message(&graph->ports, field, &info);
    return name;
}

static const char *add_node(struct onnx_graph *graph, const char *operation, const char *const *inputs,
                            size_t count, const char *output)
{
    struct text node = graph->attributes;
    graph->attributes = (struct text){ 0 };
    for (size_t i = 0; i < count; i++)
        protobuf_string(&node, NODE_INPUT, inputs[i]);
    protobuf_string(&node, NODE_OUTPUT, output);
    protobuf_string(&node, NODE_NAME, output);
    protobuf_string(&node, NODE_OPERATION, operation);
    protobuf_message(&graph->nodes, GRAPH_NODE, &node);
    return output;
}

const char *onnx_input(struct onnx_graph *graph, const struct onnx_port *port)
{
    return add_port(graph, GRAPH_INPUT, port);
}

void onnx_output(struct onnx_graph *graph, const struct onnx_port *port, const char *value)
{
    add_node(graph, "Identity", &value, 1, add_port(graph, GRAPH_OUTPUT, port));
}

const char *onnx_constant(struct onnx_graph *graph, enum onnx_type type, const void *values,
                          const size_t *shape, size_t axes)
{
    static const size_t sizes[] = { [ONNX_FLOAT] = 4, [ONNX_UINT8] = 1, [ONNX_INT64] = 8, [ONNX_DOUBLE] = 8 };
    struct text tensor = { 0 };
    const char *name = new_name(graph, "constant");
    size_t count = 1;
    for (size_t i = 0; i < axes; count *= shape[i++])
        protobuf_integer(&tensor, TENSOR_DIMS, (int64_t)shape[i]);
    protobuf_integer(&tensor, TENSOR_TYPE, type);
    protobuf_string(&tensor, TENSOR_NAME, name);
    for (size_t i = 0; type == ONNX_STRING && i < count; i++)
        protobuf_string(&tensor, TENSOR_STRINGS, ((const char *const *)values)[i]);
    if (type != ONNX_STRING)
        protobuf_bytes(&tensor, TENSOR_RAW, values, count * sizes[type]);
    protobuf_message(&graph->constants, GRAPH_INITIALIZER, &tensor);
    return name;
}

const char *onnx_vector(struct onnx_graph *graph, enum onnx_type type, const void *values, size_t count)
{
    return onnx_constant(graph, type, values, &count, 1);
}

const char *onnx_node(struct onnx_graph *graph, const char *operation, const char *const *inputs,
                      size_t count)
{
    return add_node(graph, operation, inputs, count, new_name(graph, operation));
}

/* `attribute` holds the value. */
static void add_attribute(struct onnx_graph *graph, const char *name, int kind, struct text *attribute)
{
    protobuf_string(attribute, ATTRIBUTE_NAME, name);
    protobuf_integer(attribute, ATTRIBUTE_KIND, kind);
    protobuf_message(&graph->attributes, NODE_ATTRIBUTE, attribute);
}

static void add_integer(struct onnx_graph *graph, const char *name, int64_t value)
{
    struct text attribute = { 0 };
    protobuf_integer(&attribute, ATTRIBUTE_INT, value);
    add_attribute(graph, name, KIND_INT, &attribute);
}

const char *onnx_cast(struct onnx_graph *graph, const char *value, enum onnx_type type)
{
    add_integer(graph, "to", type);
    return ONNX_NODE(graph, "Cast", value);
}

const char *onnx_as_matrix(struct onnx_graph *graph, const char *value, size_t width)
{
    return ONNX_NODE(graph, "Reshape", value,
                     onnx_vector(graph, ONNX_INT64, (int64_t[]){ -1, (int64_t)width }, 2));
}

const char *onnx_as_vector(struct onnx_graph *graph, const char *value)
{
    return ONNX_NODE(graph, "Reshape", value, onnx_vector(graph, ONNX_INT64, (int64_t[]){ -1 }, 1));
}

const char *onnx_join(struct onnx_graph *graph, const char *const *values, size_t count)
{
    if (count == 1)
        return values[0];
    add_integer(graph, "axis", 1);
    return onnx_node(graph, "Concat", values, count);
}

const char *onnx_greatest(struct onnx_graph *graph, const char *value)
{
    add_integer(graph, "axis", 1);
    return ONNX_NODE(graph, "ArgMax", value);
}

const char *onnx_look_up(struct onnx_graph *graph, const char *value, char *const *keys,
                         const int64_t *numbers, size_t count, int64_t otherwise)
{
    struct text strings = { 0 }, integers = { 0 };
    for (size_t i = 0; i < count; i++) {
        protobuf_string(&strings, ATTRIBUTE_STRINGS, keys[i]);
        protobuf_integer(&integers, ATTRIBUTE_INTS, numbers[i]);
    }
    add_attribute(graph, "keys_strings", KIND_STRINGS, &strings);
    add_attribute(graph, "values_int64s", KIND_INTS, &integers);
    add_integer(graph, "default_int64", otherwise);
    protobuf_string(&graph->attributes, NODE_DOMAIN, ml_domain);
    graph->uses_ml = true;
    return ONNX_NODE(graph, "LabelEncoder", value);
}

void onnx_property(struct onnx_graph *graph, const char *key, const char *value)
{
    struct text property = { 0 };
    protobuf_string(&property, PROPERTY_KEY, key);
    protobuf_string(&property, PROPERTY_VALUE, value);
    protobuf_message(&graph->properties, MODEL_PROPERTY, &property);
}

static void add_opset(struct text *out, const char *domain, int version)
{
    struct text opset = { 0 };
    protobuf_string(&opset, OPSET_DOMAIN, domain);
    protobuf_integer(&opset, OPSET_VERSION, version);
    protobuf_message(out, MODEL_OPSET, &opset);
}

static void move_fields(struct text *to, struct text *from)
{
    if (from->length > 0)
        text_append(to, from->data, from->length);
    text_free(from);
}

void onnx_finish(struct onnx_graph *graph, const char *name, struct text *out)
{
    struct text *body = &graph->constants; /* The largest part stays where it is. */
    protobuf_string(body, GRAPH_NAME, name);
    move_fields(body, &graph->nodes);
    move_fields(body, &graph->ports);
    protobuf_integer(out, MODEL_IR_VERSION, IR_VERSION);
    protobuf_string(out, MODEL_PRODUCER, "lockstep");
    protobuf_string(out, MODEL_PRODUCER_VERSION, LOCKSTEP_VERSION);
    add_opset(out, "", OPSET);
    if (graph->uses_ml)
        add_opset(out, ml_domain, ML_OPSET);
    move_fields(out, &graph->properties);
    protobuf_message(out, MODEL_GRAPH, body);
    tdestroy(graph->names, free);
    *graph = (struct onnx_graph){ 0 };
}
