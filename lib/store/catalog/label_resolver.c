#include "store/catalog/label_resolver.h"

struct label_resolver {
    db_t *db;
    rule_set_t *rules;
    GStringChunk *classes;
    sqlite3_stmt *query;
    int64_t unlabelled_first_id, unlabelled_last_id; /* Cached id range that has no flow_label entries. */
};

label_resolver_t *label_resolver_new(db_t *db)
{
    label_resolver_t *resolver = g_new0(label_resolver_t, 1);
    resolver->db = db;
    resolver->rules = label_resolver_get_rules(db);
    resolver->classes = g_string_chunk_new(256);
    resolver->query =
        sql_prepare(db,
                    "SELECT f.flow_id, label_id, origin, class, f.application FROM flow_label AS f"
                    " CROSS JOIN label ON id = label_id WHERE f.flow_id >= ? ORDER BY f.flow_id, label_id",
                    "");
    return resolver;
}

void label_resolver_free(label_resolver_t *resolver)
{
    if (!resolver)
        return;
    sqlite3_finalize(resolver->query);
    g_string_chunk_free(resolver->classes);
    rule_set_unref(resolver->rules);
    g_free(resolver);
}

static void resolve_explicit_label(label_resolver_t *resolver, flow_record_t *row)
{
    int64_t id = record_get_connection_id(row), next_labelled_id = INT64_MAX;
    if (id >= resolver->unlabelled_first_id && id <= resolver->unlabelled_last_id)
        return;
    sqlite3_stmt *query = resolver->query;
    sql_rebind(resolver->db, query, "i", id);
    while (sql_step(resolver->db, query) && (next_labelled_id = sqlite3_column_int64(query, 0)) == id) {
        next_labelled_id = INT64_MAX;
        label_origin_t origin = sqlite3_column_int(query, 2) == LABEL_FLOW ? LABEL_FLOW : LABEL_IMPORT;
        const char *name = (const char *)sqlite3_column_text(query, 3);
        if (origin < row->ground_truth_origin || !name)
            continue;
        row->ground_truth_label_id = sqlite3_column_int64(query, 1);
        row->ground_truth_origin = origin;
        row->ground_truth = g_string_chunk_insert_const(resolver->classes, name);
        const char *application = (const char *)sqlite3_column_text(query, 4);
        row->ground_truth_application =
            application ? g_string_chunk_insert_const(resolver->classes, application) : nullptr;
    }
    sqlite3_reset(query);
    resolver->unlabelled_first_id = id + (row->ground_truth != nullptr);
    resolver->unlabelled_last_id = next_labelled_id - 1;
}

void label_resolver_resolve(label_resolver_t *resolver, flow_record_t *row)
{
    row->ground_truth = row->ground_truth_application = nullptr;
    row->ground_truth_origin = LABEL_NONE;
    row->ground_truth_label_id = 0;
    resolve_explicit_label(resolver, row);
    /* A flow outside the id range of the highest-precedence matching rule does not fall through to another
     * rule, whose class would be wrong. */
    const rule_t *rule =
        row->ground_truth_origin < LABEL_RULE ? rule_set_find(resolver->rules, row) : nullptr;
    row->matches_rule = rule;
    if (rule && row->id > rule->after_id && (!rule->last_id || row->id <= rule->last_id)) {
        row->ground_truth = rule->class_name;
        row->ground_truth_application = nullptr;
        row->ground_truth_origin = LABEL_RULE;
        row->ground_truth_label_id = rule->id;
    }
}

/** Sets the conditions that the result columns from `column` on hold, in the order of filter_conditions. */
static void read_rule_conditions(db_t *db, sqlite3_stmt *query, int column, flow_filter_t *filter)
{
    for (size_t i = 0; i < filter_condition_count; i++) {
        if (!filter_conditions[i].rule_column)
            continue;
        sqlite3_value *value = sqlite3_column_value(query, column++);
        int type = sqlite3_value_type(value);
        const char *text = type == SQLITE_TEXT ? (const char *)sqlite3_value_text(value) : nullptr;
        ntc_error_t err;
        if (type != SQLITE_NULL && filter_set_operand(filter, &filter_conditions[i], text,
                                                      sqlite3_value_int64(value), &err) != NTC_OK)
            sql_set_error(db, NTC_EINPUT, "%s: a stored rule is invalid: %s", db->path, err.text);
    }
}

static void clear_label(gpointer label)
{
    g_free(((label_t *)label)->name);
}

GArray *label_resolver_load_labels(db_t *db, bool only_rules)
{
    GArray *labels = g_array_new(false, false, sizeof(label_t));
    g_array_set_clear_func(labels, clear_label);
    g_autoptr(GString) sql =
        g_string_new("SELECT id, created_ns, origin, coalesce(name, ''), flow_id, flows, after_id, last_id");
    for (size_t i = 0; i < filter_condition_count; i++)
        if (filter_conditions[i].rule_column)
            g_string_append_printf(sql, ", %s", filter_conditions[i].rule_column);
    g_string_append(sql, " FROM label WHERE origin = ? OR NOT ? ORDER BY id");
    g_autoptr(sqlite3_stmt) query = sql_prepare(db, sql->str, "ii", (int64_t)LABEL_RULE, (int64_t)only_rules);
    while (sql_step(db, query)) {
        label_t label = {
            .id = sqlite3_column_int64(query, 0),
            .created_ns = sqlite3_column_int64(query, 1),
            .origin = sqlite3_column_int(query, 2),
            .name = sql_dup_column(query, 3),
            .flow_id = sqlite3_column_int64(query, 4),
            .flow_count = sqlite3_column_int64(query, 5),
            .after_id = sqlite3_column_int64(query, 6),
            .last_id = sqlite3_column_int64(query, 7),
        };
        read_rule_conditions(db, query, 8, &label.match);
        g_array_append_val(labels, label);
    }
    return labels;
}

static rule_set_t *load_rules(db_t *db)
{
    g_autoptr(GArray) labels = label_resolver_load_labels(db, false);
    GArray *rules = g_array_sized_new(false, false, sizeof(rule_t), labels->len);
    for (guint i = 0; i < labels->len; i++) {
        const label_t *label = &g_array_index(labels, label_t, i);
        if (label->origin == LABEL_IMPORT)
            continue;
        rule_t rule = { label->id, g_intern_string(label->name), label->match, label->after_id,
                        label->last_id };
        rule.match.connection_id = label->flow_id;
        g_array_append_val(rules, rule);
    }
    return rule_set_new(rules);
}

rule_set_t *label_resolver_get_rules(db_t *db)
{
    int64_t generation = sql_query_integer(db, "SELECT label_generation FROM store_state", "");
    if (db->rule_set && generation == db->rule_set_generation)
        return rule_set_ref(db->rule_set);
    rule_set_t *rules = load_rules(db);
    if (!db->error_code) {
        rule_set_unref(db->rule_set);
        db->rule_set = rule_set_ref(rules);
        db->rule_set_generation = generation;
    }
    return rules;
}
