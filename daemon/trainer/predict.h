/* Applies a model to a table, and prints a prediction for each row as CSV or JSON lines. */
#pragma once

#include "daemon/trainer/options.h"

int predict_table(const trainer_options_t *options, ntc_error_t *err);
