/* Private to this folder: one request of MLflow's client, and the functions that answer each kind. */
#pragma once

#include "agent/mlflow/artifacts.h"
#include "agent/mlflow/mlflow.h"
#include "agent/mlflow/places.h"

struct mlflow {
    struct receiver *receiver;
    struct ledger ledger; /* Its lock guards all of this. */
    struct places places;
    cJSON *experiments; /* Names by id, of the latest few. The last is the one asked for last. */
    bool used, stopping, told_of_prefixes;
    pthread_cond_t wake;
    pthread_t thread;
};

struct call {
    struct mlflow *mlflow;
    cJSON *request;         /* The body, or the query string's parameters. */
    const char *model_id;   /* From the path. */
    const char *tag_key;    /* From the path. */
    struct mlflow_run *run; /* Set beforehand for the routes that take a run_id. */
    struct report report;
    cJSON *reply;
    const char *code; /* MLflow's name for a failure. */
    struct ls_error err;
};

#define INVALID_PARAMETER_VALUE "INVALID_PARAMETER_VALUE"
#define RESOURCE_DOES_NOT_EXIST "RESOURCE_DOES_NOT_EXIST"
#define ENDPOINT_NOT_FOUND "ENDPOINT_NOT_FOUND"
#define call_fail(call, name, ...) ((call)->code = (name), ls_fail(&(call)->err, LS_INVALID, __VA_ARGS__))

typedef ls_status call_function(struct call *call);

call_function experiments_create, experiments_get, experiments_get_by_name, experiments_set_tag;
/* NULL if this agent has not been told. */
const char *experiments_name(const struct mlflow *mlflow, const char *id);
const char *experiments_latest_id(const struct mlflow *mlflow);

call_function runs_create, runs_get, runs_update;
/* Sets call->run. */
LS_MUST_USE ls_status runs_open(struct call *call, const char *id);
/* An object of strings as MLflow's list of keys and values. */
cJSON *runs_list_pairs(const cJSON *entries);

call_function logging_metric, logging_param, logging_tag, logging_delete_tag, logging_batch, logging_inputs;
/* Stores a fact of call->run under its prefix. A tag or a param is also remembered. NULL removes it. */
void logging_add_fact(struct call *call, enum store_fact kind, const char *key, const char *value);
/* For a list that batch_check_pairs has passed. */
void logging_add_pairs(struct call *call, enum store_fact kind, const cJSON *pairs);
/* The latest point of each metric, as MLflow's list. */
cJSON *logging_list_metrics(const struct mlflow_run *run);

call_function models_create, models_get, models_finalize, models_add_params, models_set_tags,
    models_delete_tag, models_search, models_log_outputs, models_get_metric_history;
/* As MLflow's list of a run's outputs. */
cJSON *models_list_outputs(const struct mlflow_run *run);
