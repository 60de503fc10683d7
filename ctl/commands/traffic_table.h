/* The columns of a table of traffic totals, for `traffic` and `report --json`. */
#pragma once

#include "output/writer.h"
#include "store/read/traffic.h"

typedef struct {
    writer_t *out;
    traffic_grouping_t group_by;
    int64_t total_bytes;
    bool is_comparison;
} traffic_table_t;

typedef struct {
    traffic_row_t current;
    totals_t previous; /* Used only if is_comparison. */
} traffic_comparison_t;

/** Gives CSV a header even if there are no rows. */
void traffic_table_write_header(const traffic_table_t *table);
void traffic_table_write_row(const traffic_table_t *table, const traffic_comparison_t *row);
