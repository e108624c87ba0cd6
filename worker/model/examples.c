#include "worker/model/examples.h"

#include <stdlib.h>

#include "base/memory.h"

struct classes classes_of(const struct plan_label *label)
{
    struct classes classes = { memory_new(label->class_count + 1, sizeof(float)), label->class_count };
    for (size_t i = 0; i < classes.count; i++)
        classes.labels[i] = label->type == PLAN_NUMBER ? strtof(label->classes[i], NULL) : (float)i;
    return classes;
}
