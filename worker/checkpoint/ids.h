/* A factorization's ids in its checkpoint: the group `ids`, with one id for each row of the weights. */
#pragma once

#include "run/spec.h"
#include "worker/data/hdf5_file.h"
#include "worker/data/prepare/ids.h"

/* Writes nothing for NULL. */
LS_MUST_USE ls_status checkpoint_write_ids(hid_t file, const struct ids *ids, struct ls_error *err);

/* *out stays NULL if the file has none. The caller frees it with
 * checkpoint_free_ids, which accepts NULL, also after a failure. */
LS_MUST_USE ls_status checkpoint_read_ids(hid_t file, struct ids **out, struct ls_error *err);
void checkpoint_free_ids(struct ids *ids);

/* Whether a run of `model` can start from the checkpoint that has this description, if either is a
 * factorization. */
LS_MUST_USE ls_status checkpoint_check_factorization(const cJSON *description, const struct spec_model *model,
                                                     struct ls_error *err);
