/* Evaluates the definition's CEL rules, so that each is written once. It knows this much of CEL:
 * self.a.b, has(), startsWith(), endsWith(), contains(), 'text', numbers, true, false, `in [...]`,
 * double(), size() of a list, * and % to the left of a comparison, comparisons, !, && and ||. */
#pragma once

#include "base/json.h"

/* LS_INVALID when the rule is outside that part. */
LS_MUST_USE ls_status rule_evaluate(const char *rule, const cJSON *self, bool *holds, struct ls_error *err);

/* Rules on oldSelf apply only when a stored resource changes. */
bool rule_is_about_change(const char *rule);
