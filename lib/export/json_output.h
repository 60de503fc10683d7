/* Appends rows to a file or a named pipe, one JSON object per line. */
#pragma once

#include "export/output.h"

/** Opens `path`, and creates it with no access for others. A full disk or a pipe without a reader is not an
 * error here: flush retries. */
int json_output_new(const char *path, export_output_t **out, ntc_error_t *err);
