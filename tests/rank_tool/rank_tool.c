/* One rank of a gang that ranks edges. Prints the figures as JSON.
 * Usage: rank_tool CHECKPOINT EDGES TRAINED GANG_FOLDER RANK SIZE THREADS BYTES */
#include <stdio.h>
#include <stdlib.h>

#include "worker/graph/rank/ranking.h"

enum { CHECKPOINT = 1, EDGES, TRAINED, GANG_FOLDER, RANK, SIZE, THREADS, BYTES, ARGUMENTS };
enum { TIMEOUT_MS = 60000 };

static int number(const char *text)
{
    return (int)strtol(text, NULL, 10);
}

static ls_status rank(const char *const *argv, struct run_result *figures, struct ls_error *err)
{
    struct graph_checkpoint checkpoint;
    struct ranking *ranking = NULL;
    struct ranking_request request = { .schema = &checkpoint.schema,
                                       .known = &request.trained,
                                       .known_count = 1,
                                       .threads = number(argv[THREADS]),
                                       .most_bytes = (uint64_t)number(argv[BYTES]) };
    const struct collective_config config = { .rank = number(argv[RANK]),
                                              .size = number(argv[SIZE]),
                                              .transport = "volume",
                                              .folder = argv[GANG_FOLDER],
                                              .open_timeout_ms = TIMEOUT_MS,
                                              .timeout_ms = TIMEOUT_MS };
    ls_status rc = graph_checkpoint_open(&checkpoint, argv[CHECKPOINT], err);
    if (rc == LS_OK)
        rc = edge_set_open(&checkpoint.schema, &argv[EDGES], 1, &request.edges, err);
    if (rc == LS_OK)
        rc = edge_set_open(&checkpoint.schema, &argv[TRAINED], 1, &request.trained, err);
    if (rc == LS_OK)
        rc = collective_open(&config, &request.gang, err);
    if (rc == LS_OK)
        rc = ranking_open(&request, &ranking, err);
    if (rc == LS_OK)
        rc = ranking_score(ranking, &checkpoint.model, "test", figures, err);
    ranking_close(ranking);
    collective_close(request.gang);
    edge_set_close(request.edges);
    edge_set_close(request.trained);
    graph_checkpoint_free(&checkpoint);
    return rc;
}

int main(int argc, char **argv)
{
    struct ls_error err = { "wrong number of arguments" };
    struct run_result figures = { 0 };
    if (argc != ARGUMENTS || rank((const char *const *)argv, &figures, &err) != LS_OK) {
        fprintf(stderr, "%s\n", err.text);
        return 1;
    }
    for (size_t i = 0; i < figures.metric_count; i++)
        printf("%s\"%s\": %.17g", i ? ", " : "{", figures.metrics[i].name, figures.metrics[i].value);
    puts("}");
    return 0;
}
