#include "table/column_roles.h"

/* Names as csv_normalize_column_name returns them. They cover CICFlowMeter (CIC-IDS, ISCX), Zeek (IoT-23),
 * Argus (CTU-13, UNSW-NB15, Bot-IoT), nProbe and ntcd. */
static const char *const identifier_names[] = {
    "id",      "uid",           "flowid",    "pkseqid", "unnamed:0",  "communityid", "tunnelparents",
    "ts",      "timestamp",     "starttime", "stime",   "ltime",      "firstseen",   "lastseen",
    "srcip",   "sourceip",      "srcaddr",   "saddr",   "idorigh",    "clientip",    "ipv4srcaddr",
    "dstip",   "destinationip", "dstaddr",   "daddr",   "idresph",    "serverip",    "ipv4dstaddr",
    "srcport", "sourceport",    "sport",     "idorigp", "clientport", "l4srcport",   nullptr
};
static const char *const service_names[] = { "proto",  "protocol", "dstport",    "destinationport", "dport",
                                             "dsport", "idrespp",  "serverport", "l4dstport",       nullptr };
static const char *const label_names[] = { "label",      "class",      "detailedlabel", "attack", "attackcat",
                                           "knownlabel", "modellabel", "bestguess",     nullptr };
/* Text columns that may have no value in the first rows. */
static const char *const text_names[] = { "service", "history", "state", "connstate", nullptr };

enum {
    NSL_KDD_COLUMN_COUNT = 43,
    UNSW_NB15_COLUMN_COUNT = 49
};

static bool has_text_columns(const table_layout_t *layout, size_t first, size_t second)
{
    return layout->columns[first].type == COLUMN_TEXT && layout->columns[second].type == COLUMN_TEXT;
}

/* These two data sets have no header, so their layouts identify them. */
static void assign_roles_by_position(table_layout_t *layout)
{
    table_column_t *columns = layout->columns, *last = &columns[layout->column_count - 1];
    /* Protocol, service and flag are columns 2 to 4. The class is followed by a difficulty score. */
    if (layout->column_count == NSL_KDD_COLUMN_COUNT && has_text_columns(layout, 1, 3) &&
        last[-1].type == COLUMN_TEXT && last->type == COLUMN_NUMERIC) {
        last[-1].role = last->role = COLUMN_ROLE_LABEL;
        layout->class_column--;
    }
    /* Two addresses with their ports, the protocol and the state come first; the attack category and label
     * last. */
    if (layout->column_count == UNSW_NB15_COLUMN_COUNT && !layout->has_header &&
        has_text_columns(layout, 0, 2) && has_text_columns(layout, 4, 5)) {
        static const size_t identifier_indexes[] = { 0, 1, 2, 28, 29 };
        for (size_t i = 0; i < G_N_ELEMENTS(identifier_indexes); i++)
            columns[identifier_indexes[i]].role = COLUMN_ROLE_IDENTIFIER;
        columns[3].role = columns[4].role = COLUMN_ROLE_SERVICE;
        columns[13].type = COLUMN_TEXT;
        last[-1].role = last->role = COLUMN_ROLE_LABEL;
    }
}

void column_roles_assign(table_layout_t *layout)
{
    size_t label_column = layout->class_column = layout->column_count - 1;
    bool has_partial_label = false; /* In the last column. */
    for (size_t i = 0; i < layout->column_count; i++) {
        table_column_t *column = &layout->columns[i];
        g_autofree char *name = csv_normalize_column_name(column->name);
        column->role = g_strv_contains(identifier_names, name) ? COLUMN_ROLE_IDENTIFIER
                       : g_strv_contains(service_names, name)  ? COLUMN_ROLE_SERVICE
                       : g_strv_contains(label_names, name)    ? COLUMN_ROLE_LABEL
                                                               : COLUMN_ROLE_FEATURE;
        if (column->type == COLUMN_EMPTY && g_strv_contains(text_names, name))
            column->type = COLUMN_TEXT;
        if (g_str_equal(name, "label"))
            label_column = i;
        /* IoT-23 has detailed labels only for malicious flows. */
        has_partial_label = g_str_equal(name, "detailedlabel");
    }
    table_column_role_t last_role = layout->columns[layout->column_count - 1].role;
    if (has_partial_label || last_role == COLUMN_ROLE_IDENTIFIER)
        layout->class_column = label_column;
    assign_roles_by_position(layout);
}
