#include "worker/data/dataset.h"

#include <stdlib.h>

void dataset_free(struct dataset *dataset)
{
    free(dataset->labels);
    free(dataset->values);
    free(dataset->bytes);
    free(dataset->row_starts);
    free(dataset->columns);
    *dataset = (struct dataset){ 0 };
}
