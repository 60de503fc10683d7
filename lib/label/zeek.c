/* Parser for Zeek's conn.log. */
#include <string.h>

#include "label/label_file.h"
#include "label/monitor_fields.h"

enum {
    MAX_SERVICES = 64
};

/* Each field's name, and its variant for log stores that do not allow dots in names. */
static const char *const field_names[MONITOR_FIELD_COUNT][2] = {
    [MONITOR_FIELD_CLIENT_IP] = { "id.orig_h", "id_orig_h" },
    [MONITOR_FIELD_SERVER_IP] = { "id.resp_h", "id_resp_h" },
    [MONITOR_FIELD_CLIENT_PORT] = { "id.orig_p", "id_orig_p" },
    [MONITOR_FIELD_SERVER_PORT] = { "id.resp_p", "id_resp_p" },
    [MONITOR_FIELD_PROTO] = { "proto" },
    [MONITOR_FIELD_START] = { "ts" },
    [MONITOR_FIELD_APPLICATION] = { "service" },
    [MONITOR_FIELD_DURATION] = { "duration" },
};

static char *next_field(char **cursor, char separator)
{
    char *field = strsep(cursor, (const char[]){ separator, '\0' });
    return field ? g_strstrip(field) : nullptr;
}

static int read_column_names(zeek_layout_t *layout, char *cursor, ntc_error_t *err)
{
    *layout = (zeek_layout_t){ layout->separator };
    for (const char *name; (name = next_field(&cursor, layout->separator));) {
        layout->column_count += *name != '\0';
        for (int field = 0; field < MONITOR_FIELD_COUNT; field++)
            if (g_strcmp0(name, field_names[field][0]) == 0 || g_strcmp0(name, field_names[field][1]) == 0)
                layout->column_numbers[field] = layout->column_count;
    }
    for (int field = 0; field <= MONITOR_FIELD_APPLICATION; field++)
        if (!layout->column_numbers[field])
            return ntc_fail(err, NTC_EINPUT, "this Zeek log has no field '%s'; import conn.log",
                            field_names[field][0]);
    return 0;
}

static int read_header(zeek_layout_t *layout, char *text, ntc_error_t *err)
{
    if (!g_str_has_prefix(text, "#fields") || !text[strlen("#fields")])
        return 0;
    layout->separator = text[strlen("#fields")];
    return read_column_names(layout, text + strlen("#fields") + 1, err);
}

int zeek_read_tsv(zeek_layout_t *layout, line_t *line, monitor_fields_t *fields, ntc_error_t *err)
{
    if (line->text[0] == '#')
        return read_header(layout, line->text, err);
    if (!layout->column_count) {
        /* `zeek-cut -m` writes the column names without the #fields prefix. */
        layout->separator = '\t';
        return strstr(line->text, "orig_h") ? read_column_names(layout, line->text, err) : 0;
    }
    char *cursor = line->text;
    size_t count = 0;
    for (const char *value; (value = next_field(&cursor, layout->separator));) {
        count++;
        for (int field = 0; field < MONITOR_FIELD_COUNT; field++)
            if (layout->column_numbers[field] == count && strcmp(value, "-") != 0 &&
                strcmp(value, "(empty)") != 0)
                fields->text[field] = value;
    }
    if (count >= layout->column_count)
        return LABEL_FILE_ROW;
    return ntc_fail(err, LABEL_FILE_REJECTED, "the row has %zu fields, but the header has %zu", count,
                    layout->column_count);
}

char *zeek_remove_rejected_services(const char *services)
{
    g_auto(GStrv) service_names = g_strsplit(services, ",", MAX_SERVICES);
    GString *accepted = g_string_new(nullptr);
    for (char **name = service_names; *name; name++) {
        g_autofree char *negated_name = g_strconcat("-", *name, nullptr);
        if (**name != '-' && !g_strv_contains((const char *const *)service_names, negated_name))
            g_string_append_printf(accepted, "%s%s", accepted->len ? "," : "", *name);
    }
    return g_string_free(accepted, false);
}

void zeek_read_json(const json_t *record, monitor_fields_t *fields)
{
    for (int field = 0; field < MONITOR_FIELD_COUNT; field++)
        for (int variant = 0; variant < 2 && field_names[field][variant]; variant++)
            monitor_fields_set_from_json(fields, field, json_object_get(record, field_names[field][variant]));
}
