/* Tensors and images in binary cells, as Petastorm stores them. They are told by their first bytes, so its
 * pickled schema is never read. */
#pragma once

#include "worker/data/reader.h"

/* reader_parquet, with its binary columns of .npy, .npz, PNG or JPEG shown as tensors. */
extern const struct reader_ops reader_parquet_cells;
