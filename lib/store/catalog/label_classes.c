#include "store/catalog/label_classes.h"

#include "detect/event.h"
#include "store/catalog/labels.h"
#include "taxonomy/application.h"
#include "taxonomy/class_name.h"
#include "taxonomy/name_set.h"

static const char *find_bundled_class(const char *name)
{
    if (g_ascii_strcasecmp(CLASS_ATTACK, name) == 0)
        return CLASS_ATTACK;
    size_t count;
    const application_t *applications = application_list_all(&count);
    for (size_t i = 0; i < count; i++)
        if (g_ascii_strcasecmp(applications[i].class_name, name) == 0)
            return applications[i].class_name;
    return nullptr;
}

static char *find_registered_class(db_t *db, const char *name)
{
    g_autofree char *folded_name = name_fold_case(name);
    return sql_query_text(db, "SELECT name FROM label_class WHERE folded_name = ?", "t", folded_name);
}

char *db_get_class_spelling(db_t *db, const char *name)
{
    return find_registered_class(db, name) ?: g_strdup(name);
}

/* Removing a label leaves its class registered, because finding that it was the last one needs this scan. */
static void delete_unused_classes(db_t *db)
{
    sql_execute(db,
                "DELETE FROM label_class WHERE name NOT IN"
                " (SELECT name FROM label WHERE origin = ? UNION SELECT class FROM flow_label)",
                "i", (int64_t)LABEL_RULE);
}

static bool is_class_table_full(db_t *db)
{
    return sql_query_integer(db, "SELECT count(*) FROM label_class", "") >= LABEL_MAX_CLASSES;
}

void label_classes_prepare(db_t *db, const char *const *names, size_t count)
{
    bool needs_cleanup =
        sql_query_integer(db, "SELECT count(*) FROM label_class", "") + count > LABEL_MAX_CLASSES;
    for (size_t i = 0; i < count && !needs_cleanup; i++) {
        g_autofree char *registered = db_get_class_spelling(db, names[i]);
        needs_cleanup = strcmp(registered, names[i]) != 0;
    }
    if (needs_cleanup)
        delete_unused_classes(db);
}

char *label_classes_resolve(db_t *db, const char *name)
{
    ntc_error_t err;
    if (class_name_check(name, &err) != NTC_OK)
        sql_set_error(db, NTC_EINPUT, "%s", err.text);
    else if (name[strspn(name, G_CSET_DIGITS)] == '\0')
        sql_set_error(db, NTC_EINPUT, "the class name '%s' would read as a label id; add a letter to it",
                      name);
    char *registered = db->error_code ? g_strdup(name) : find_registered_class(db, name);
    if (registered)
        return registered;
    if (is_class_table_full(db))
        sql_set_error(db, NTC_ELIMIT, "'%s' is one class too many: labels may have at most %d classes", name,
                      LABEL_MAX_CLASSES);
    const char *spelling = find_bundled_class(name) ?: name;
    g_autofree char *folded_name = name_fold_case(name);
    sql_execute(db, "INSERT INTO label_class VALUES(?, ?)", "tt", folded_name, spelling);
    return g_strdup(spelling);
}

static void sql_fold_case(sqlite3_context *context, int, sqlite3_value **arguments)
{
    const char *name = (const char *)sqlite3_value_text(arguments[0]) ?: "";
    sqlite3_result_text(context, name_fold_case(name) ?: g_strdup(name), -1, g_free);
}

static void sql_get_bundled_spelling(sqlite3_context *context, int, sqlite3_value **arguments)
{
    const char *name = (const char *)sqlite3_value_text(arguments[0]) ?: "";
    sqlite3_result_text(context, g_strdup(find_bundled_class(name) ?: name), -1, g_free);
}

void label_classes_define_functions(db_t *db)
{
    constexpr int FLAGS = SQLITE_UTF8 | SQLITE_DETERMINISTIC | SQLITE_DIRECTONLY;
    sqlite3_create_function(db->handle, "fold_case", 1, FLAGS, nullptr, sql_fold_case, nullptr, nullptr);
    sqlite3_create_function(db->handle, "bundled_spelling", 1, FLAGS, nullptr, sql_get_bundled_spelling,
                            nullptr, nullptr);
}
