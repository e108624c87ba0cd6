/* Brings a run's claim, login, Service and pods into being. All of it is safe to repeat. */
#pragma once

#include "operator/pass.h"

/* Finds or makes the claim, and follows it until it is bound. */
void children_ensure_claim(struct pass *pass);
/* The same, but it makes none. */
void children_find_claim(struct pass *pass);
/* Looks for the ConfigMap of spec.files: without it a pod would wait and give no reason. */
void children_find_files(struct pass *pass);
/* Finds or makes the Secret, and has the recorder make the login that it names. */
void children_ensure_login(struct pass *pass);
/* Makes the Service, if the run needs one. Each attempt tries anew, in case it was deleted. */
void children_ensure_service(struct pass *pass);
/* Starts missing ranks, once all of those are there. */
void children_start_pods(struct pass *pass);
