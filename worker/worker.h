/* A worker's whole life: it reads its environment, joins the gang, loads the data and trains. */
#pragma once

#include "run/exit_record.h"
#include "worker/stop.h"

/* Fills in all of `record`. */
void worker_run(struct stop_control *control, struct exit_record *record);
