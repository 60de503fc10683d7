/* Internal to lib/store: how each type of record field is encoded in the table flow_row. */
#pragma once

#include "record/fields.h"
#include "record/filter.h"
#include "store/db/sql.h"

enum {
    COLUMN_IPV6_CACHE_SIZE = 2048
};

/** Formatted IPv6 addresses; formatting one costs half as much as inserting its row. Start with a zeroed one.
 */
typedef struct {
    struct {
        addr_t addr;
        char text[ADDR_TEXT_SIZE];
    } entries[COLUMN_IPV6_CACHE_SIZE];
} ipv6_text_cache_t;

/** Sets `result` to the stored form of a field. Text is not copied, so the record must outlive the result. */
void column_encode(db_t *db, const flow_record_t *record, const record_field_t *field,
                   ipv6_text_cache_t *cache, sqlite3_context *result);
/** Returns the stored form, as an SQL constant, of a field that record_get_set_fields omits. */
static inline const char *column_get_unset_sql(const record_field_t *field)
{
    return field->type == FIELD_SYMBOL ? "0" : "NULL";
}
/** Sets a field from its stored form; text borrows from `value`. Returns false if the value is invalid. */
bool column_decode(db_t *db, sqlite3_value *value, const record_field_t *field, flow_record_t *record);

/** Returns the SQL expression for the stored form of a field (g_free). */
char *column_format_read_expression(const record_field_t *field);
/** Appends the expression that decodes a stored field in the view `flows`. */
void column_append_view_expression(GString *sql, const record_field_t *field);
/** Appends " AND ..." for each condition that SQL can evaluate, which is much faster than decoding the row.
 */
void column_append_conditions(GString *sql, const flow_filter_t *filter);

/** Converts stored seconds to nanoseconds, rounded to a microsecond: a double resolves only 0.25
 * microseconds. */
int64_t column_decode_time(double seconds);
