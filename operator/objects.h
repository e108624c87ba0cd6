/* The Kubernetes objects that a run needs, as pure functions. The caller deletes each result. */
#pragma once

#include "operator/pod_state.h"
#include "operator/settings.h"

/* Pods that must share a node because they share this ReadWriteOnce claim. */
#define LABEL_CLAIM "lockstep.dev/claim"

#define SECRET_KEY_GANG "gang"
#define SECRET_KEY_AUTHORITY "ca.crt"
/* libpq's name for the file of the authorities that it trusts. */
#define ENV_AUTHORITY_FILE "PGSSLROOTCERT"

enum { CLAIM_NAME_SIZE = 256 };

/* Names follow from the run alone, so that making an object twice is refused by the API server. */
void object_pod_name(const struct run *run, int rank, char out[OBJECT_NAME_SIZE]);
void object_secret_name(const struct run *run, char out[OBJECT_NAME_SIZE]);
void object_claim_name(const struct run *run, char out[CLAIM_NAME_SIZE]);

/* The host name by which the pods of this attempt reach a rank, through object_service. `rank` is a number,
 * or a mark that stands for one. The caller frees the result. */
char *object_rank_host(const struct run *run, const char *rank);

/* A core object with the run's labels. An owned one goes when the run does. */
cJSON *object_new(const struct run *run, const char *kind, const char *name, bool owned);

cJSON *object_pod(const struct run *run, const struct settings *settings, int rank, bool one_node);
/* `number` counts the run's drains, from 1. */
cJSON *object_drain_pod(const struct run *run, const struct settings *settings, int number, bool one_node);
/* Keeps the pod on the node of the others that use the run's ReadWriteOnce claim. */
void object_join_node_of_claim(cJSON *pod, const struct run *run);
cJSON *object_claim(const struct run *run, const struct settings *settings);
cJSON *object_secret(const struct run *run, const struct settings *settings, const char *password,
                     const char *url, const char *gang_secret);
/* Headless: it gives each pod a name, ready or not, and any port is reached directly. */
cJSON *object_service(const struct run *run);
cJSON *object_event(const struct run *run, const struct run_event *event, int64_t now_ms);

/* FNV-1a, for short names of long texts. */
uint64_t object_hash(const char *text);
