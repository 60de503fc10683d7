#include "store/catalog/labels.h"

#include <inttypes.h>
#include <xxhash.h>

#include "base/clock.h"
#include "base/text.h"
#include "store/catalog/label_classes.h"
#include "store/catalog/label_resolver.h"
#include "store/read/cursor.h"
#include "taxonomy/class_name.h"

const char *label_get_origin_name(label_origin_t origin)
{
    return origin == LABEL_FLOW ? "flow" : origin == LABEL_RULE ? "rule" : "import";
}

static void remove_label(db_t *db, int64_t id)
{
    /* flow_label has no index on label_id, so the range on flow_id avoids a full scan except for an
     * import. */
    int64_t flow_id = sql_query_integer(db, "SELECT flow_id FROM label WHERE id = ?", "i", id);
    if (sql_query_integer(db, "SELECT flows FROM label WHERE id = ?", "i", id))
        sql_execute(db, "DELETE FROM flow_label WHERE label_id = ? AND flow_id BETWEEN ? AND ?", "iii", id,
                    flow_id, flow_id ? flow_id : INT64_MAX);
    sql_execute(db, "DELETE FROM label WHERE id = ?", "i", id);
}

/** Deletes label existing_id (0 for none) unless its class is already `name`. Returns true if a new label
 * must be inserted. */
static bool remove_superseded_label(db_t *db, int64_t existing_id, const char *name, label_add_result_t *out)
{
    *out = (label_add_result_t){
        .id = existing_id,
        .changed = !sql_query_integer(db, "SELECT name = ? FROM label WHERE id = ?", "ti", name, existing_id),
    };
    if (out->changed && existing_id)
        remove_label(db, existing_id);
    return out->changed;
}

static int64_t insert_label(db_t *db, label_origin_t origin, const char *name)
{
    sql_execute(db, "INSERT INTO label(origin, name, created_ns) VALUES(?, ?, ?)", "iti", (int64_t)origin,
                name, clock_get_realtime_ns());
    return sqlite3_last_insert_rowid(db->handle);
}

static char *resolve_class(db_t *db, const char *name)
{
    label_classes_prepare(db, &name, 1);
    return label_classes_resolve(db, name);
}

int db_add_flow_label(db_t *db, const char *name, int64_t flow_id, label_add_result_t *out, ntc_error_t *err)
{
    g_autofree char *class_name = resolve_class(db, name);
    if (db->error_code)
        return sql_pop_error(db, err);
    int64_t first_id =
        sql_query_integer(db, "SELECT coalesce(continues, id) FROM flow_row WHERE id = ?", "i", flow_id);
    if (!first_id)
        sql_set_error(db, NTC_ENOTFOUND, "no stored flow has the id %" PRId64, flow_id);
    int64_t existing_id = sql_query_integer(
        db,
        "SELECT id FROM flow_label AS f CROSS JOIN label ON id = label_id WHERE f.flow_id = ? AND origin = ?",
        "ii", first_id, (int64_t)LABEL_FLOW);
    if (remove_superseded_label(db, existing_id, class_name, out)) {
        out->id = insert_label(db, LABEL_FLOW, class_name);
        sql_execute(db, "UPDATE label SET flow_id = ?, flows = 1 WHERE id = ?", "ii", first_id, out->id);
        sql_execute(db, "INSERT INTO flow_label VALUES(?, ?, ?, NULL)", "iit", first_id, out->id, class_name);
    }
    return sql_pop_error(db, err);
}

/** Returns "COLUMN OPERATOR OPERAND" for each rule condition, joined by `separator` (g_free). */
static char *format_rule_columns(const flow_filter_t *filter, const char *sql_operator, const char *separator)
{
    GString *sql = g_string_new(nullptr);
    for (size_t i = 0; i < filter_condition_count; i++) {
        if (!filter_conditions[i].rule_column)
            continue;
        value_t operand = filter_get_operand(filter, &filter_conditions[i]);
        char *literal = operand.kind == VALUE_NULL   ? sqlite3_mprintf("NULL")
                        : operand.kind == VALUE_TEXT ? sqlite3_mprintf("%Q", operand.text)
                                                     : sqlite3_mprintf("%lld", (long long)operand.integer);
        g_string_append_printf(sql, "%s%s %s %s", sql->len ? separator : "", filter_conditions[i].rule_column,
                               sql_operator, literal);
        sqlite3_free(literal);
    }
    return g_string_free(sql, false);
}

int db_add_label_rule(db_t *db, const char *name, const flow_filter_t *match, int64_t after_id,
                      label_add_result_t *out, ntc_error_t *err)
{
    g_autofree char *class_name = resolve_class(db, name);
    if (db->error_code)
        return sql_pop_error(db, err);
    if (filter_count_conditions(match) == 0)
        return ntc_fail(err, NTC_EUSAGE, "a rule needs a domain, a host, a port, a protocol or a time");
    if (match->has_since && match->has_until && match->until_ns < match->since_ns)
        return ntc_fail(err, NTC_EUSAGE, "the rule's end time is before its start time");

    g_autofree char *comparisons = format_rule_columns(match, "IS", " AND ");
    g_autofree char *find_sql = g_strconcat("SELECT id FROM label WHERE ", comparisons, nullptr);
    if (remove_superseded_label(db, sql_query_integer(db, find_sql, ""), class_name, out)) {
        out->id = insert_label(db, LABEL_RULE, class_name);
        g_autofree char *assignments = format_rule_columns(match, "=", ", ");
        sql_execute_script(db, "UPDATE label SET %s, after_id = %lld WHERE id = %lld", assignments,
                           (long long)after_id, (long long)out->id);
    }
    if (sql_query_integer(db, "SELECT count(*) FROM label WHERE origin = ?", "i", (int64_t)LABEL_RULE) >
        LABEL_MAX_RULES)
        sql_set_error(db, NTC_ELIMIT, "the limit of %d rules is reached; import a file instead",
                      LABEL_MAX_RULES);
    return sql_pop_error(db, err);
}

int db_count_rule_matches(db_t *db, const flow_filter_t *match, uint64_t max_flows, uint64_t *match_count,
                          int64_t *after_id, ntc_error_t *err)
{
    g_autoptr(row_cursor_t) cursor = row_cursor_new(db, match, CURSOR_DESCENDING);
    *match_count = *after_id = 0;
    for (const flow_record_t *current; (current = row_cursor_next(cursor));)
        if (++*match_count == max_flows + 1)
            *after_id = current->id;
    return sql_pop_error(db, err);
}

int db_count_rule_flows(db_t *db, const label_t *rule, uint64_t *out, ntc_error_t *err)
{
    flow_filter_t filter = rule->match;
    filter.after_id = rule->after_id;
    g_autoptr(row_cursor_t) cursor = row_cursor_new(db, &filter, 0);
    int64_t first_id, last_id;
    row_cursor_get_id_range(cursor, &first_id, &last_id);
    row_cursor_seek(cursor, first_id, rule->last_id ? rule->last_id : last_id);
    for (*out = 0; row_cursor_next(cursor);)
        ++*out;
    return sql_pop_error(db, err);
}

static const char *get_application(const label_import_t *import, size_t class_index)
{
    return import->applications ? import->applications[class_index] : "";
}

static int check_import(const label_import_t *import, ntc_error_t *err)
{
    if (import->flow_count > LABEL_MAX_IMPORT_FLOWS)
        return ntc_fail(err, NTC_ELIMIT, "an import may label at most %d flows; split the file",
                        LABEL_MAX_IMPORT_FLOWS);
    for (size_t i = 0; i < import->flow_count; i++)
        if (import->class_indexes[i] >= import->class_count ||
            import->flow_ids[i] <= (i ? import->flow_ids[i - 1] : 0))
            return ntc_fail(err, NTC_EINPUT, "the import has unsorted flow ids, or an invalid class index");
    int ret = NTC_OK;
    for (size_t i = 0; i < import->class_count && ret == NTC_OK; i++) {
        if (*get_application(import, i) &&
            (ret = class_name_check(get_application(import, i), err)) != NTC_OK)
            ntc_error_set(err, "invalid application: %s", err->text);
    }
    return ret;
}

/** Returns a hash of the (flow id, class, application) triples, independent of the file name (free with
 * g_free). */
static char *compute_fingerprint(const label_import_t *import, char *const *classes)
{
    uint64_t hash = 0;
    for (size_t i = 0; i < import->flow_count; i++) {
        const char *name = classes[import->class_indexes[i]];
        const char *application = get_application(import, import->class_indexes[i]);
        uint64_t class_hash = XXH3_64bits_withSeed(name, strlen(name), (uint64_t)import->flow_ids[i]);
        hash +=
            *application ? XXH3_64bits_withSeed(application, strlen(application), class_hash) : class_hash;
    }
    return g_strdup_printf("%zu:%016" PRIx64, import->flow_count, hash);
}

static bool is_overridden_by_later_import(db_t *db, int64_t id)
{
    return sql_query_integer(
        db,
        "SELECT 1 FROM flow_label AS own CROSS JOIN flow_label AS later USING (flow_id)"
        " CROSS JOIN label ON label.id = later.label_id"
        " WHERE own.label_id = ?1 AND later.label_id > ?1 AND origin = ?2"
        " AND (own.class, own.application) IS NOT (later.class, later.application) LIMIT 1",
        "ii", id, (int64_t)LABEL_IMPORT);
}

int db_import_labels(db_t *db, const label_import_t *import, label_add_result_t *out, ntc_error_t *err)
{
    *out = (label_add_result_t){};
    int ret = check_import(import, err);
    if (ret != NTC_OK || import->flow_count == 0)
        return ret;
    g_auto(GStrv) classes = g_new0(char *, import->class_count + 1);
    label_classes_prepare(db, import->classes, import->class_count);
    for (size_t i = 0; i < import->class_count; i++)
        classes[i] = label_classes_resolve(db, import->classes[i]);
    g_autofree char *fingerprint = compute_fingerprint(import, classes);
    out->id = sql_query_integer(db, "SELECT id FROM label WHERE fingerprint = ?", "t", fingerprint);
    if (db->error_code || (out->id && !is_overridden_by_later_import(db, out->id)))
        return sql_pop_error(db, err);
    if (out->id)
        remove_label(db, out->id);

    g_autofree char *file = text_escape_unprintable(import->file);
    *out = (label_add_result_t){ insert_label(db, LABEL_IMPORT, file), true };
    /* Retention may have deleted some flows since the client matched them. */
    g_autoptr(sqlite3_stmt) insert = sql_prepare(
        db, "INSERT OR FAIL INTO flow_label SELECT id, ?2, ?3, nullif(?4, '') FROM flow_row WHERE id = ?1",
        "");
    int64_t inserted_count = 0;
    for (size_t i = 0; i < import->flow_count && !db->error_code; i++) {
        sql_rebind(db, insert, "iitt", import->flow_ids[i], out->id, classes[import->class_indexes[i]],
                   get_application(import, import->class_indexes[i]));
        sql_step(db, insert);
        inserted_count += sqlite3_changes(db->handle);
    }
    sql_execute(db, "UPDATE label SET flows = ?, fingerprint = ? WHERE id = ?", "iti", inserted_count,
                fingerprint, out->id);
    return sql_pop_error(db, err);
}

int db_remove_label(db_t *db, int64_t id, ntc_error_t *err)
{
    if (!sql_query_integer(db, "SELECT 1 FROM label WHERE id = ?", "i", id))
        sql_set_error(db, NTC_ENOTFOUND, "no label has the id %" PRId64 "; 'ntcctl label list' shows them",
                      id);
    remove_label(db, id);
    return sql_pop_error(db, err);
}

int db_remove_class_labels(db_t *db, const char *name, ntc_error_t *err)
{
    g_autofree char *class_name = db_get_class_spelling(db, name);
    /* Clears the fingerprint of each import that loses flows, so that its file can be imported again. */
    sql_execute(
        db,
        "UPDATE label SET flows = flows - gone, fingerprint = NULL FROM (SELECT label_id, count(*) AS gone"
        " FROM flow_label WHERE class = ? COLLATE NOCASE GROUP BY label_id) WHERE id = label_id",
        "t", class_name);
    int64_t deleted_count =
        sql_execute(db, "DELETE FROM flow_label WHERE class = ? COLLATE NOCASE", "t", class_name);
    deleted_count +=
        sql_execute(db, "DELETE FROM label WHERE iif(origin = ?, name = ? COLLATE NOCASE, flows = 0)", "it",
                    (int64_t)LABEL_RULE, class_name);
    if (!deleted_count)
        sql_set_error(db, NTC_ENOTFOUND, "no label has the class '%s'; 'ntcctl label list' shows them",
                      class_name);
    return sql_pop_error(db, err);
}

int db_list_labels(db_t *db, GArray **out, ntc_error_t *err)
{
    return sql_return_array(db, label_resolver_load_labels(db, false), out, err);
}
