/* Recognizes a tap whose two outputs are captured separately: each connection then has two one-way rows, with
 * different sources. */
#pragma once

#include <glib.h>

#include "record/record.h"

/** Zero-initialize it. */
typedef struct {
    GHashTable *one_way_rows; /* The source of each, by a hash of its sender and receiver. */
    uint64_t pair_count;
    symbol_t sources[2]; /* Of the last pair, in alphabetical order. */
} split_link_t;

void split_link_add_row(split_link_t *link, const flow_record_t *row);
/** Frees one_way_rows, and keeps the results. */
void split_link_finish(split_link_t *link);
