/* Parses and prints a model's training report. */
#pragma once

#include <jansson.h>

#include "ctl/context.h"

/** Returns nullptr if the report is not valid JSON; jansson's getters accept nullptr. Release with
 * json_decref. */
json_t *model_report_parse(const model_t *model);
/** Writes the training report as text, or as the JSON member "report". */
void model_report_write(writer_t *out, const model_t *model);
