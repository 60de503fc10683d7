#include "store/db/columns.h"

#include <math.h>
#include <xxhash.h>

#include "store/db/symbols.h"

enum {
    FRACTION_SCALE = 10000, /* A fraction is stored as an integer from 0 to this. */
    MAX_SQL_LIST_ITEMS =
        16 /* SQL compares items one by one, so filter_matches is faster for a longer list. */
};

static int64_t encode_ipv4(const addr_t *addr)
{
    uint32_t big_endian;
    memcpy(&big_endian, addr->bytes + ADDR_V4_OFFSET, sizeof(big_endian));
    return GUINT32_FROM_BE(big_endian);
}

/* An IPv4 address is an integer. An IPv6 address is text, because plain SQL could not format it. */
[[gnu::noinline]] static void encode_address(const addr_t *addr, ipv6_text_cache_t *cache,
                                             sqlite3_context *result)
{
    if (addr_is_v4(addr)) {
        sqlite3_result_int64(result, encode_ipv4(addr));
        return;
    }
    auto entry = &cache->entries[XXH3_64bits(addr, sizeof(*addr)) % COLUMN_IPV6_CACHE_SIZE];
    if (!entry->text[0] || addr_compare(&entry->addr, addr) != 0) {
        entry->addr = *addr;
        addr_format(addr, entry->text);
    }
    /* Copied, because the row's other address may replace this entry. */
    sqlite3_result_text(result, entry->text, -1, SQLITE_TRANSIENT);
}

/* A value below 1 is never rounded up to 1. */
static int64_t encode_fraction(double fraction)
{
    return MIN((int64_t)(fraction * FRACTION_SCALE + 0.5), FRACTION_SCALE - (fraction < 1));
}

enum {
    MAX_ARRAY_LENGTH = 16
};

[[gnu::noinline]] static void encode_int16_array(const int16_t *array, size_t count, sqlite3_context *result)
{
    int16_t blob[MAX_ARRAY_LENGTH];
    size_t length = 0;
    for (; length < MIN(count, MAX_ARRAY_LENGTH) && array[length] != 0; length++)
        blob[length] = GINT16_TO_LE(array[length]);
    if (length > 0)
        sqlite3_result_blob(result, blob, (int)(length * sizeof(*blob)), SQLITE_TRANSIENT);
}

static bool decode_int16_array(sqlite3_value *value, int16_t *array, size_t size)
{
    const void *blob = sqlite3_value_blob(value);
    size_t blob_size = sqlite3_value_bytes(value);
    memset(array, 0, size);
    if (blob && blob_size <= size)
        memcpy(array, blob, blob_size);
    for (size_t i = 0; i < size / sizeof(*array); i++)
        array[i] = GINT16_FROM_LE(array[i]);
    return blob_size <= size;
}

void column_encode(db_t *db, const flow_record_t *record, const record_field_t *field,
                   ipv6_text_cache_t *cache, sqlite3_context *result)
{
    const void *member = record_get_member(record, field);
    switch (field->type) {
    case FIELD_TIME:
        sqlite3_result_double(result, clock_ns_to_seconds(*(const int64_t *)member));
        break;
    case FIELD_FRACTION:
        sqlite3_result_int64(result, encode_fraction(*(const double *)member));
        break;
    case FIELD_ADDRESS:
        encode_address(member, cache, result);
        break;
    case FIELD_SYMBOL:
        sqlite3_result_int64(result, db_intern_symbol(db, *(const symbol_t *)member));
        break;
    case FIELD_TEXT:
        if (*(const char *const *)member)
            sqlite3_result_text(result, *(const char *const *)member, -1, SQLITE_STATIC);
        break;
    case FIELD_INT16_ARRAY:
        encode_int16_array(member, field->size / sizeof(int16_t), result);
        break;
    default:
        int64_t integer = record_get_integer(record, field);
        if (integer != 0 || !(field->flags & FIELD_OPTIONAL))
            sqlite3_result_int64(result, integer);
    }
}

int64_t column_decode_time(double seconds)
{
    const int64_t max_seconds = INT64_MAX / NS_PER_S - 1;
    if (!(fabs(seconds) < (double)max_seconds))
        return (seconds < 0 ? -max_seconds : max_seconds) * NS_PER_S;
    int64_t integer_seconds = (int64_t)seconds;
    double microseconds = (seconds - (double)integer_seconds) * 1e6;
    return integer_seconds * NS_PER_S + (int64_t)(microseconds + copysign(0.5, microseconds)) * 1000;
}

static bool decode_address(sqlite3_value *value, addr_t *addr)
{
    if (sqlite3_value_type(value) == SQLITE_TEXT)
        return addr_parse((const char *)sqlite3_value_text(value), addr);
    uint32_t big_endian = GUINT32_TO_BE((uint32_t)sqlite3_value_int64(value));
    *addr = addr_from_v4((const uint8_t *)&big_endian);
    return true;
}

bool column_decode(db_t *db, sqlite3_value *value, const record_field_t *field, flow_record_t *record)
{
    void *member = record_get_member(record, field);
    switch (field->type) {
    case FIELD_TIME:
        *(int64_t *)member = column_decode_time(sqlite3_value_double(value));
        return true;
    case FIELD_FRACTION:
        *(double *)member = (double)sqlite3_value_int64(value) / FRACTION_SCALE;
        return true;
    case FIELD_ADDRESS:
        return decode_address(value, member);
    case FIELD_SYMBOL:
        *(symbol_t *)member = db_get_symbol(db, sqlite3_value_int64(value));
        return true;
    case FIELD_TEXT:
        *(const char **)member = (const char *)sqlite3_value_text(value);
        return true;
    case FIELD_INT16_ARRAY:
        return decode_int16_array(value, member, field->size);
    default:
        int64_t integer = sqlite3_value_int64(value);
        record_set_integer(record, field, integer);
        return field->type != FIELD_ENUM || (uint64_t)integer < field->name_count;
    }
}

char *column_format_read_expression(const record_field_t *field)
{
    if (!field->version_1_sql)
        return g_strdup(field->column);
    return g_strdup_printf("iif(model_label IS NULL, %s, %s)", field->version_1_sql, field->column);
}

void column_append_view_expression(GString *sql, const record_field_t *field)
{
    g_autofree char *column = column_format_read_expression(field);
    switch (field->type) {
    case FIELD_ENUM:
        g_string_append_printf(sql, "CASE %s", column);
        for (size_t i = 0; i < field->name_count; i++)
            if (field->names[i])
                g_string_append_printf(sql, " WHEN %zu THEN '%s'", i, field->names[i]);
        g_string_append(sql, " END");
        break;
    case FIELD_FLAGS:
        g_string_append(sql, "ltrim(''");
        for (size_t bit = 0; bit < field->name_count; bit++)
            g_string_append_printf(sql, " || CASE WHEN %s & %d THEN ',%s' ELSE '' END", column, 1 << bit,
                                   field->names[bit]);
        g_string_append(sql, ", ',')");
        break;
    case FIELD_FRACTION:
        g_string_append_printf(sql, "%s / %d.0", column, FRACTION_SCALE);
        break;
    case FIELD_ADDRESS:
        g_string_append_printf(
            sql,
            "CASE typeof(%1$s) WHEN 'text' THEN %1$s ELSE printf('%%d.%%d.%%d.%%d', %1$s >> 24,"
            " %1$s >> 16 & 255, %1$s >> 8 & 255, %1$s & 255) END",
            column);
        break;
    case FIELD_SYMBOL:
        /* Unlike a join, a subquery costs nothing in queries that do not use the column. */
        g_string_append_printf(sql, "(SELECT text FROM name WHERE name.id = %s)", column);
        break;
    default:
        g_string_append_printf(sql, field->flags & FIELD_OPTIONAL ? "nullif(%s, 0)" : "%s", column);
    }
}

/** Appends SQL that selects a superset of the addresses in `range`. IPv6 text has no numeric order. */
static void append_address_predicate(sqlite3_str *sql, const char *column, range_t range)
{
    addr_t first = addr_from_integer(range.first), last = addr_from_integer(range.last);
    char text[ADDR_TEXT_SIZE];
    addr_format(&first, text);
    if (addr_is_v4(&first) && addr_is_v4(&last))
        sqlite3_str_appendf(sql, "%s BETWEEN %lld AND %lld", column, (long long)encode_ipv4(&first),
                            (long long)encode_ipv4(&last));
    else if (range.first == range.last)
        sqlite3_str_appendf(sql, "%s = %Q", column, text);
    else if (range.first >> 64) /* It is above the IPv4-mapped addresses. */
        sqlite3_str_appendf(sql, "typeof(%s) = 'text'", column);
    else
        sqlite3_str_appendall(sql, "true");
}

static void append_range_predicate(sqlite3_str *sql, const char *column, operand_type_t type, range_t range)
{
    if (type == OPERAND_HOSTS)
        append_address_predicate(sql, column, range);
    else
        sqlite3_str_appendf(sql, "%s BETWEEN %d AND %d", column, (int)range.first, (int)range.last);
}

/** Returns SQL that selects a superset of the values in `list` (sqlite3_free). */
static char *format_list_predicate(const char *column, operand_type_t type, const operand_list_t *list)
{
    sqlite3_str *sql = sqlite3_str_new(nullptr);
    bool is_short = list->count <= MAX_SQL_LIST_ITEMS;
    if (!is_short && type == OPERAND_DOMAINS)
        sqlite3_str_appendf(sql, "%s IS NOT NULL", column);
    else if (!is_short)
        append_range_predicate(sql, column, type,
                               (range_t){ list->ranges[0].first, list->ranges[list->count - 1].last });
    for (size_t i = 0; is_short && i < list->count; i++) {
        sqlite3_str_appendall(sql, i ? " OR " : "");
        if (type == OPERAND_DOMAINS)
            sqlite3_str_appendf(sql, "%s LIKE '%%%q'", column, list->domains[i]);
        else
            append_range_predicate(sql, column, type, list->ranges[i]);
    }
    return sqlite3_str_finish(sql);
}

/** Returns SQL that compares one field with the operand of a condition (sqlite3_free). */
static char *format_predicate(const flow_filter_t *filter, const filter_condition_t *condition,
                              const record_field_t *field)
{
    value_t operand = filter_get_operand(filter, condition);
    comparison_t comparison = condition->comparison;
    g_autofree char *column = column_format_read_expression(field);
    const char *sql_operator = comparison == COMPARE_AT_LEAST  ? ">="
                               : comparison == COMPARE_AT_MOST ? "<="
                                                               : "=";
    const char *collation = comparison == COMPARE_EQUAL_IGNORING_CASE ? "NOCASE" : "BINARY";
    if (comparison == COMPARE_IS_NULL)
        return sqlite3_mprintf("%s IS NULL", column);
    if (condition->type == OPERAND_HOSTS || condition->type == OPERAND_PORTS ||
        condition->type == OPERAND_DOMAINS)
        return format_list_predicate(
            column, condition->type,
            *(const operand_list_t *const *)((const char *)filter + condition->offset));
    switch (field->type) {
    case FIELD_FRACTION:
        return sqlite3_mprintf("%s / %d.0 %s %.9f", column, FRACTION_SCALE, sql_operator, operand.real);
    case FIELD_SYMBOL:
        return sqlite3_mprintf("%s IN (SELECT id FROM name WHERE text = %Q COLLATE %s)", column, operand.text,
                               collation);
    case FIELD_TEXT:
        return sqlite3_mprintf("%s = %Q COLLATE %s", column, operand.text, collation);
    default:
        return sqlite3_mprintf("%s %s %lld", column, sql_operator, (long long)operand.integer);
    }
}

void column_append_conditions(GString *sql, const flow_filter_t *filter)
{
    for (size_t i = 0; i < filter_condition_count; i++) {
        const filter_condition_t *condition = &filter_conditions[i];
        if (!condition->fields[0] || !filter_has_condition(filter, condition))
            continue;
        for (size_t j = 0; j < G_N_ELEMENTS(condition->fields) && condition->fields[j]; j++) {
            char *predicate = format_predicate(filter, condition, record_find_field(condition->fields[j]));
            g_string_append_printf(sql, "%s%s", j == 0 ? " AND (" : " OR ", predicate);
            sqlite3_free(predicate);
        }
        g_string_append_c(sql, ')');
    }
}
