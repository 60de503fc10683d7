/* Escaping of untrusted text for output. The caller frees non-const results with g_free. */
#pragma once

#include <stddef.h>

/** Returns valid UTF-8 with control characters and invalid bytes escaped as \xNN, which prevents terminal
 * escape injection. */
char *text_escape_unprintable(const char *text);

/** Returns `text` as a CSV field, quoted if necessary. If it would start a spreadsheet formula, it is
 * prefixed with an apostrophe, which text_unescape_csv_field removes. */
char *text_escape_csv_field(const char *text);
const char *text_unescape_csv_field(const char *field);

/** Finds the closest match to a misspelled word. Initialize with { .word = ... }, then call
 * text_suggestion_add_candidate for each candidate. */
typedef struct {
    const char *word;
    const char *best_match; /* nullptr until a candidate is similar enough. */
    size_t distance;
} text_suggestion_t;

void text_suggestion_add_candidate(text_suggestion_t *suggestion, const char *candidate);
