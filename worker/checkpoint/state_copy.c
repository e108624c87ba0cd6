#include "worker/checkpoint/state_copy.h"

#include <string.h>

enum { LARGE_MODEL_FLOATS = 16 << 20 };
enum { SPARE_FLOATS = 16 }; /* A piece may run past the parameters, over the tallies. */

/* What this rank copies of a piece: the ranks of a node divide a whole one. */
static struct slice own_part(const struct job *job, const struct state_piece *piece)
{
    struct collective_node node = collective_node(job->gang);
    return piece->sliced ? collective_slice(piece->count, job->rank, job->workers)
                         : collective_slice(piece->count, node.rank, node.size);
}

static ls_status add_array(struct state_copy *s, const struct state_piece *piece,
                           struct collective_buffer **buffer, float **values, struct ls_error *err)
{
    size_t count = s->job->model.parameter_count + SPARE_FLOATS;
    void *memory = NULL;
    ls_status rc = piece->sliced ? collective_allocate(s->job->gang, count, BUFFER_REPLICATED, buffer, err)
                                 : collective_share(s->job->gang, count * sizeof(float), &memory, err);
    if (rc != LS_OK)
        return rc;
    *values = piece->sliced ? (*buffer)->values : memory;
    if (!*piece->name) {
        s->parameters = *values;
        return LS_OK;
    }
    struct checkpoint_array *array = &s->arrays[s->array_count++];
    array->values = *values;
    TEXT_COPY(array->name, piece->name);
    return LS_OK;
}

ls_status state_copy_make_room(struct state_copy *copy, struct ls_error *err)
{
    if (copy->parameters)
        return LS_OK;
    const struct job *job = copy->job;
    struct trainer_state state = { 0 };
    struct collective_buffer *buffer = NULL;
    float *values = NULL;
    copy->trainer->ops->list_state(copy->trainer, &state);
    for (size_t i = 0; i < state.count; i++) {
        const struct state_piece *piece = &state.pieces[i];
        if (!values || piece->begin == 0) {
            ls_status rc = add_array(copy, piece, &buffer, &values, err);
            if (rc != LS_OK)
                return rc;
        }
        copy->places[i] = values + piece->begin;
        copy->gathers[i] = piece->sliced ? collective_part(job->gang, buffer, piece->begin) : NULL;
        /* Touching new pages takes longer than copying to them: pay for it now, not in the first pause. */
        struct slice own = own_part(job, piece);
        memset(copy->places[i] + own.begin, 0, (own.end - own.begin) * sizeof(float));
        job_tick(job);
    }
    return collective_barrier(job->gang, err);
}

ls_status state_copy_init(struct state_copy *copy, const struct job *job, struct trainer *trainer,
                          struct ls_error *err)
{
    *copy = (struct state_copy){ .job = job, .trainer = trainer };
    return job->model.parameter_count >= LARGE_MODEL_FLOATS ? state_copy_make_room(copy, err) : LS_OK;
}

static ls_status copy_pieces(struct state_copy *s, bool taking, struct ls_error *err)
{
    struct trainer_state state = { 0 };
    s->trainer->ops->list_state(s->trainer, &state);
    ls_status rc = collective_barrier(s->job->gang, err);
    for (size_t i = 0; i < state.count && rc == LS_OK; i++) {
        const struct state_piece *piece = &state.pieces[i];
        struct slice own = own_part(s->job, piece);
        float *live = piece->values + (piece->sliced ? 0 : own.begin), *kept = s->places[i] + own.begin;
        memcpy(taking ? kept : live, taking ? live : kept, (own.end - own.begin) * sizeof(float));
        if (taking && piece->sliced)
            rc = collective_all_gather(s->job->gang, s->gathers[i], piece->count, err);
        job_tick(s->job);
    }
    return rc == LS_OK ? collective_barrier(s->job->gang, err) : rc;
}

ls_status state_copy_take(struct state_copy *copy, struct ls_error *err)
{
    ls_status rc = state_copy_make_room(copy, err);
    if (rc == LS_OK && copy->trainer->ops->gather_state)
        rc = copy->trainer->ops->gather_state(copy->trainer, err);
    return rc == LS_OK ? copy_pieces(copy, true, err) : rc;
}

ls_status state_copy_give_back(struct state_copy *copy, struct ls_error *err)
{
    return copy_pieces(copy, false, err);
}
