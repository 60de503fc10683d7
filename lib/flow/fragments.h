/* Assigns non-first IP fragments the flow key of their first fragment. There is no reassembly: each fragment
 * counts as one packet of its flow. Fragments that arrive before the first are buffered in bounded
 * memory. */
#pragma once

#include "flow/table.h"

typedef struct fragments fragments_t;

/** Each fragment is eventually added to `table` or counted as dropped in `counters`. */
fragments_t *fragments_new(counters_t *counters, flow_table_t *table);
void fragments_free(fragments_t *fragments); /* Accepts nullptr. */

void fragments_add(fragments_t *fragments, const preprocessed_packet_t *preprocessed);

/** Drops the pending fragments of datagrams that have expired at time_ns; INT64_MAX drops all. */
void fragments_expire(fragments_t *fragments, int64_t time_ns);
