/* Uses a checkpoint's parameters where they lie in the file, so that a model need not fit in memory. */
#pragma once

#include "worker/checkpoint/checkpoint.h"
#include "worker/data/hdf5_file.h"

/* For a checkpoint whose head has been read. It sets the parameters, which are read-only, and moves the
 * layers' offsets to the file's. False, with nothing changed, if the datasets are not stored plainly. */
bool checkpoint_map(struct checkpoint *checkpoint, hid_t file);
