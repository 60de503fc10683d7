#include "ctl/commands/traffic_table.h"

#include <stdlib.h>

static formatted_text_t format_change(int64_t bytes, int64_t previous_bytes)
{
    if (bytes == previous_bytes)
        return format_text("0");
    formatted_text_t size = value_format(value_from_bytes(llabs(bytes - previous_bytes)));
    if (previous_bytes == 0)
        return format_text("+%s (new)", size.text);
    return format_text("%c%s (%+.0f%%)", bytes > previous_bytes ? '+' : '-', size.text,
                       100 * (double)(bytes - previous_bytes) / (double)previous_bytes);
}

static void write_cells(const traffic_table_t *table, const traffic_comparison_t *row, writer_cells_fn *write)
{
    constexpr size_t COMPARISON_CELL_COUNT = 5;
    const char *key = traffic_get_grouping_name(table->group_by);
    formatted_text_t title = format_text("%s", key);
    for (char *letter = title.text; *letter; letter++)
        *letter = g_ascii_toupper(*letter);
    const totals_t *totals = &row->current.totals;
    int64_t bytes = totals_get_bytes(totals), previous_bytes = totals_get_bytes(&row->previous);
    formatted_text_t change = { "" };
    if (table->is_comparison)
        change = format_change(bytes, previous_bytes);
    const writer_field_t cells[] = {
        { { key, title.text }, value_from_text(row->current.name) },
        { { "flows", "FLOWS" }, value_from_count(totals->flows) },
        { { "packets", table->is_comparison ? nullptr : "PACKETS" }, value_from_count(totals->packets) },
        { { "bytes", "BYTES" }, value_from_bytes(bytes) },
        { { "sent_bytes", "SENT" }, value_from_bytes(totals->sent_bytes) },
        { { "received_bytes", "RECEIVED" }, value_from_bytes(totals->received_bytes) },
        { { "share", table->is_comparison ? nullptr : "PERCENT" },
          value_from_fraction(divide_or_zero((double)bytes, (double)table->total_bytes)) },
        { { "previous_flows" }, value_from_count(row->previous.flows) },
        { { "previous_packets" }, value_from_count(row->previous.packets) },
        { { "previous_bytes", "BEFORE" }, value_from_bytes(previous_bytes) },
        { { "change_bytes" }, value_from_real((double)(bytes - previous_bytes)) },
        { { nullptr, "CHANGE" }, value_from_safe_text(change.text) },
    };
    write(table->out, cells, G_N_ELEMENTS(cells) - (table->is_comparison ? 0 : COMPARISON_CELL_COUNT));
}

void traffic_table_write_header(const traffic_table_t *table)
{
    write_cells(table, &(traffic_comparison_t){}, writer_write_header);
}

void traffic_table_write_row(const traffic_table_t *table, const traffic_comparison_t *row)
{
    write_cells(table, row, writer_write_row);
}
