/* Client side of `label import`: parses a label file and matches its rows to stored flows. It only reads the
 * database, so the writer receives just a list of flow ids, regardless of the file size. */
#pragma once

#include "store/catalog/labels.h"

enum {
    LABEL_IMPORT_MAX_MESSAGES = 20
};

typedef struct {
    uint64_t count;
    GPtrArray *messages; /* "line N: reason" for the first LABEL_IMPORT_MAX_MESSAGES rows. */
} label_import_diagnostics_t;

typedef struct {
    const char *format; /* "CSV", "Zeek conn.log" or "Suricata eve.json". */
    uint64_t matched;   /* Rows that match at least one stored flow. */
    uint64_t skipped;   /* Non-flow events, and connections with no identified application. */
    label_import_diagnostics_t unmatched, rejected;
    label_import_t labels; /* Input for db_import_labels. */
} label_import_result_t;

/** `path` may be compressed, or "-" for standard input; the format is detected from the content. map_path is
 * nullptr or a CSV file of (application, class) that overrides the built-in map. Fails if the file is
 * corrupt or has no valid rows. */
int label_import_match_file(db_t *db, const char *path, const char *map_path, label_import_result_t **out,
                            ntc_error_t *err);
void label_import_result_free(label_import_result_t *result); /* Accepts nullptr. */
