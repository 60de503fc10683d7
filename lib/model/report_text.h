/* Formats the training report as human-readable text. */
#pragma once

#include <jansson.h>
#include <stdio.h>

/** `report` is the object that learn/train.h describes. It may come from an untrusted model file, so missing
 * members are tolerated and terminal control characters are not printed. */
void report_write_text(FILE *out, const json_t *report);
/** Likewise for the report that learn/evaluation/evaluator.h describes. */
void report_write_evaluation_text(FILE *out, const json_t *report);
