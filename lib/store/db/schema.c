#include "store/db/schema.h"

#include "store/catalog/events.h"
#include "store/catalog/label_classes.h"
#include "store/catalog/labels.h"
#include "store/db/columns.h"
#include "store/totals/hourly.h"
#include "store/write/rollups.h"

enum {
    APPLICATION_ID = 0x6e746364 /* "ntcd" */
};

/* Never edit a released migration. A schema change needs a new migration and a new fixture in
 * tests/fixtures. */
static const char *const migrations[] = {
    /* A single row. last_id never decreases, so ids are not reused. longest_flow is in seconds. */
    "CREATE TABLE store_state(last_id INTEGER, summed_id INTEGER, flow_rows INTEGER, longest_flow REAL,"
    " run_packets INTEGER, run_duplicates INTEGER);"
    "INSERT INTO store_state VALUES(0, 0, 0, 0, 0, 0);"

    /* Interned strings: source names, class names and model ids. */
    "CREATE TABLE name(id INTEGER PRIMARY KEY, text TEXT NOT NULL);"
    "INSERT INTO name VALUES(1, 'UNKNOWN');"

    /* IPv4 addresses are integers. IPv6 addresses are text, because a view could not format them in the
     * plain sqlite3 shell. Both indexes have nearly sequential keys, which keeps inserts fast. */
    "CREATE TABLE flow_row(id INTEGER PRIMARY KEY, last_seen REAL, first_seen REAL, end_reason INTEGER,"
    " label INTEGER, proto INTEGER, client_ip, server_ip, client_port INTEGER, server_port INTEGER,"
    " client_bytes INTEGER, server_bytes INTEGER, client_packets INTEGER, server_packets INTEGER,"
    " client_payload INTEGER, server_payload INTEGER, quality INTEGER, continues INTEGER, vlan INTEGER,"
    " source INTEGER, best_guess INTEGER, confidence INTEGER, model INTEGER, shadow_model INTEGER,"
    " shadow_label INTEGER, stored INTEGER, digests BLOB);"
    "CREATE INDEX flow_row_by_time ON flow_row(last_seen);"
    "CREATE INDEX flow_row_open ON flow_row(id) WHERE end_reason IS NULL;"

    /* Rollup tables; see rollups.h. */
    "CREATE TABLE label_sum(period INTEGER, block INTEGER, key INTEGER, flows INTEGER, packets INTEGER,"
    " bytes INTEGER, PRIMARY KEY(period, block, key)) WITHOUT ROWID;"
    "CREATE TABLE client_sum(period INTEGER, block INTEGER, key TEXT, flows INTEGER, packets INTEGER,"
    " bytes INTEGER, PRIMARY KEY(period, block, key)) WITHOUT ROWID;"

    /* One `label` row per `label add` or import. flow_label lists the flows of the labels that are not
     * rules. */
    "CREATE TABLE label(id INTEGER PRIMARY KEY AUTOINCREMENT, origin INTEGER NOT NULL, name TEXT NOT NULL,"
    " created_ns INTEGER NOT NULL, flow_id INTEGER, flows INTEGER NOT NULL DEFAULT 0, fingerprint TEXT,"
    " host TEXT, port INTEGER, proto INTEGER, since_ns INTEGER, until_ns INTEGER,"
    " after_id INTEGER, last_id INTEGER);"
    "CREATE TABLE flow_label(flow_id INTEGER, label_id INTEGER, class TEXT NOT NULL,"
    " PRIMARY KEY(flow_id, label_id)) WITHOUT ROWID;"

    /* model_role has at most one row each for 'default', 'candidate' and 'shadow', and one 'active' row per
     * promotion that has not been rolled back. */
    "CREATE TABLE model(id TEXT NOT NULL, origin TEXT NOT NULL, created_ns INTEGER NOT NULL,"
    " size INTEGER NOT NULL, zstd BLOB NOT NULL);"
    "CREATE TABLE model_role(turn INTEGER PRIMARY KEY, role TEXT NOT NULL, model_id TEXT NOT NULL);"
    "CREATE TABLE job(id INTEGER PRIMARY KEY, started_ns INTEGER NOT NULL, ended_ns INTEGER,"
    " state INTEGER NOT NULL, message TEXT, model_id TEXT);",

    /* Version 2. Names are stored in the row, so that they are deleted with it. */
    "ALTER TABLE flow_label ADD application TEXT;"
    "ALTER TABLE flow_row ADD application INTEGER;"
    "ALTER TABLE flow_row ADD server_name TEXT;"
    "ALTER TABLE flow_row ADD server_name_source INTEGER;"
    "ALTER TABLE flow_row ADD service TEXT;"
    "ALTER TABLE flow_row ADD service_source INTEGER;"
    "ALTER TABLE flow_row ADD label_source INTEGER;"
    "ALTER TABLE flow_row ADD model_label INTEGER;"
    "ALTER TABLE flow_row ADD direction INTEGER;"
    "ALTER TABLE flow_row ADD application_from_rule INTEGER;"
    "CREATE TABLE row_index(block INTEGER PRIMARY KEY, entries BLOB);" /* See row_index.h. */
    "ALTER TABLE label ADD domain TEXT;"
    /* See relabeler.h. The labels of a version-1 database count as one change, so they take effect. */
    "ALTER TABLE store_state ADD label_generation INTEGER NOT NULL DEFAULT 0;"
    "ALTER TABLE store_state ADD relabelled_generation INTEGER NOT NULL DEFAULT 0;"
    "UPDATE store_state SET label_generation = EXISTS(SELECT 1 FROM label WHERE origin > 1);"
    "CREATE TRIGGER label_inserted AFTER INSERT ON label"
    " BEGIN UPDATE store_state SET label_generation = label_generation + 1; END;"
    "CREATE TRIGGER label_updated AFTER UPDATE ON label"
    " BEGIN UPDATE store_state SET label_generation = label_generation + 1; END;"
    "CREATE TRIGGER label_deleted AFTER DELETE ON label"
    " BEGIN UPDATE store_state SET label_generation = label_generation + 1; END;"
    /* NULL where an event's flows differ. The detector counts observed_flows, and a backfill the earlier
       ones. */
    "CREATE TABLE event(id INTEGER PRIMARY KEY AUTOINCREMENT, kind INTEGER, first_seen REAL, last_seen REAL,"
    " client_ip TEXT, server_ip TEXT, server_port INTEGER, proto INTEGER, observed_flows INTEGER,"
    " backfilled_flows INTEGER, evidence TEXT, last_row_id INTEGER);"
    "CREATE INDEX event_by_last_row ON event(last_row_id);"
    "ALTER TABLE store_state ADD retention_time INTEGER;"
    "ALTER TABLE store_state ADD run_non_ip INTEGER;"
    "ALTER TABLE store_state ADD run_non_ip_ethertype INTEGER;"
    "CREATE TABLE capture(fingerprint INTEGER PRIMARY KEY, packets INTEGER, last_row_id INTEGER);"
    "INSERT INTO capture SELECT 0, 0, last_id FROM store_state WHERE last_id > 0;" /* See captures.c. */
    /* The spelling of each class that labels use; a model's spelling has precedence. Origin 2 is LABEL_RULE,
     * and 3 LABEL_FLOW. The functions are those of label_classes_define_functions. */
    "CREATE TABLE label_class(folded_name TEXT PRIMARY KEY, name TEXT NOT NULL) WITHOUT ROWID;"
    "INSERT OR IGNORE INTO label_class SELECT fold_case(name), bundled_spelling(name) FROM"
    " (SELECT name FROM label WHERE origin = 2 UNION SELECT class FROM flow_label)"
    " ORDER BY name NOT IN (SELECT text FROM name), name;"
    "UPDATE label SET name = (SELECT name FROM label_class WHERE folded_name = fold_case(label.name))"
    " WHERE origin IN (2, 3) AND fold_case(name) IN (SELECT folded_name FROM label_class);"
    "UPDATE flow_label SET class = (SELECT name FROM label_class WHERE folded_name = fold_case(class))"
    " WHERE class NOT IN (SELECT name FROM label_class);"
    "ALTER TABLE flow_row ADD message_sizes BLOB;"
    /* See flow/timeline.h, totals/hourly.h and totals/counters.h. */
    "ALTER TABLE flow_row ADD timeline TEXT;"
    "CREATE TABLE period_total(dimension INTEGER, length INTEGER, period INTEGER, key, flows INTEGER,"
    " packets INTEGER, sent_bytes INTEGER, received_bytes INTEGER,"
    " PRIMARY KEY(dimension, length, period, key)) WITHOUT ROWID;"
    "CREATE TABLE stale_day(dimension INTEGER, period INTEGER, changed INTEGER,"
    " PRIMARY KEY(dimension, period)) WITHOUT ROWID;"
    "CREATE TABLE pruned_hour(period INTEGER PRIMARY KEY, deleted INTEGER, is_reduced INTEGER);"
    "ALTER TABLE store_state ADD period_total_bytes INTEGER NOT NULL DEFAULT 0;"
    "ALTER TABLE store_state ADD unsummarized_id INTEGER NOT NULL DEFAULT 0;"
    "UPDATE store_state SET unsummarized_id = summed_id;"
    "CREATE TABLE traffic_counter(kind INTEGER, key TEXT, flows INTEGER, packets INTEGER, bytes INTEGER,"
    " updated INTEGER, PRIMARY KEY(kind, key)) WITHOUT ROWID;"
    "INSERT INTO traffic_counter SELECT 1, text, sum(flows), sum(packets), sum(bytes), 0"
    " FROM label_sum JOIN name ON name.id = key GROUP BY text;"
    "ALTER TABLE flow_row ADD base_label INTEGER;"
    "ALTER TABLE flow_row ADD base_label_source INTEGER;"
    /* Label 1 is UNKNOWN. The index covers the FIELD_ENDPOINT_TOTALS columns. */
    "CREATE INDEX flow_row_unknown ON flow_row(id, label, last_seen, proto, client_ip, server_ip, "
    "server_port,"
    " client_packets, server_packets, client_bytes, server_bytes, continues) WHERE label = 1;",
};

const schema_t *schema_get_current(void)
{
    static const schema_t schema = { migrations, G_N_ELEMENTS(migrations) };
    return &schema;
}

static void define_flows_view(GString *sql)
{
    const char *separator = "SELECT ";
    for (const record_field_t *field = record_fields; field < record_fields + record_field_count; field++) {
        if (!field->name || (!field->column && !field->sql))
            continue;
        g_string_append(sql, separator);
        if (field->sql)
            g_string_append(sql, field->sql);
        else
            column_append_view_expression(sql, field);
        g_string_append_printf(sql, " AS %s", field->name);
        separator = ",\n ";
    }
    g_string_append(sql, " FROM flow_row");
}

#define TIMELINE_SUM_SQL(index_condition)                                                  \
    "iif(timeline IS NULL, 0, (SELECT sum(item.value) FROM json_each(timeline) AS minute," \
    " json_each(minute.value) AS item WHERE item.key " index_condition "))"

/** Appends the union of a rollup table and the flow rows not yet aggregated into it. */
static void define_rollup_view(GString *sql, const char *table, const char *key, const char *column,
                               int period_s)
{
    g_string_append_printf(sql, "SELECT period AS time, %s AS %s, flows, packets, bytes FROM %s", key, column,
                           table);
    static const char *const unaggregated_conditions[] = {
        "id > (SELECT summed_id FROM store_state)",
        "id IN (SELECT id FROM flow_row WHERE end_reason IS NULL AND id <= (SELECT summed_id FROM "
        "store_state))",
    };
    g_autoptr(GString) row_key = g_string_new(nullptr);
    column_append_view_expression(row_key, record_find_field(column));
    /* The minutes of the timeline, and the remainder in the minute of last_seen. Unlike the JSON functions,
     * json_each is allowed in a view when PRAGMA trusted_schema is off. */
    for (size_t i = 0; i < G_N_ELEMENTS(unaggregated_conditions); i++)
        g_string_append_printf(
            sql,
            "\n UNION ALL SELECT minute.key * 60 / %1$d * %1$d, %2$s, 0,"
            " (SELECT value FROM json_each(minute.value) WHERE key = 0),"
            " (SELECT sum(value) FROM json_each(minute.value) WHERE key > 0)"
            " FROM flow_row, json_each(timeline) AS minute WHERE timeline IS NOT NULL AND flow_row.%3$s"
            "\n UNION ALL SELECT CAST(last_seen / %1$d AS INTEGER) * %1$d, %2$s, 1,"
            " client_packets + server_packets - " TIMELINE_SUM_SQL(
                "= 0") ","
                       " client_bytes + server_bytes - " TIMELINE_SUM_SQL("> 0") " FROM flow_row WHERE %3$s",
            period_s, row_key->str, unaggregated_conditions[i]);
}

static void define_traffic_view(GString *sql)
{
    define_rollup_view(sql, "label_sum", "(SELECT text FROM name WHERE name.id = key)", "label",
                       ROLLUP_CLASS_PERIOD_S);
}

static void define_talkers_view(GString *sql)
{
    define_rollup_view(sql, "client_sum", "key", "client_ip", ROLLUP_CLIENT_PERIOD_S);
}

static void define_flow_labels_view(GString *sql)
{
    g_string_append_printf(
        sql,
        "SELECT flow_id, class AS label, label_id,\n"
        " (SELECT CASE origin WHEN %d THEN '%s' ELSE '%s' END FROM label WHERE id = label_id) AS origin,\n"
        " application\n"
        " FROM flow_label",
        LABEL_FLOW, label_get_origin_name(LABEL_FLOW), label_get_origin_name(LABEL_IMPORT));
}

/* Views contain no data, so changing them needs no new schema version. */
static const struct {
    const char *name;
    void (*define)(GString *sql);
} views[] = {
    { "flows", define_flows_view },     { "traffic", define_traffic_view },
    { "talkers", define_talkers_view }, { "hourly_traffic", hourly_define_view },
    { "events", events_define_view },   { "flow_labels", define_flow_labels_view },
};

static void update_views(db_t *db)
{
    g_autoptr(GString) sql = g_string_new(nullptr);
    for (size_t i = 0; i < G_N_ELEMENTS(views); i++) {
        g_string_printf(sql, "CREATE VIEW %s AS ", views[i].name);
        views[i].define(sql);
        if (!sql_query_integer(db, "SELECT 1 FROM sqlite_schema WHERE sql = ?", "t", sql->str))
            sql_execute_script(db, "DROP VIEW IF EXISTS %s; %s", views[i].name, sql->str);
    }
}

int schema_read_version(db_t *db, const schema_t *schema)
{
    int64_t application_id = sql_query_integer(db, "PRAGMA application_id", "");
    int version = (int)sql_query_integer(db, "PRAGMA user_version", "");
    bool is_empty = application_id == 0 && version == 0 &&
                    !sql_query_integer(db, "SELECT count(*) FROM sqlite_schema", "");
    if (!is_empty && (application_id != APPLICATION_ID || version < 1))
        sql_set_error(db, NTC_EINPUT, "%s: the file is another program's database; it was not modified",
                      db->path);
    else if (version > schema->version)
        sql_set_error(db, NTC_EINPUT,
                      "%s: schema version %d is newer than the supported version %d; upgrade ntcd", db->path,
                      version, schema->version);
    return version;
}

void schema_migrate(db_t *db, const schema_t *schema)
{
    label_classes_define_functions(db);
    for (int version = schema_read_version(db, schema); version < schema->version && !db->error_code;
         version++)
        sql_execute_script(db, "%s; PRAGMA application_id = %d; PRAGMA user_version = %d",
                           schema->migrations[version], APPLICATION_ID, version + 1);
    update_views(db);
}
