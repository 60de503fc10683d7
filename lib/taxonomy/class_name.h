/* The rules for the names of traffic classes. */
#pragma once

#include "base/error.h"

/** The predicted class when a model's confidence is below its threshold. No model has a class of this name.
 */
#define CLASS_UNKNOWN "UNKNOWN"

enum {
    CLASS_NAME_MAX_BYTES = 255
};

/** Fails with NTC_EINPUT, and gives the reason, if `name` is not a valid class name. */
int class_name_check(const char *name, ntc_error_t *err);
