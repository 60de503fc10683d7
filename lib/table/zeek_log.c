#include "table/zeek_log.h"

#include <inttypes.h>

#define FIELDS_KEYWORD "#fields"
#define SPACE_SEPARATOR "   "

/** Returns a copy of the line that starts with `keyword` among the initial # lines of `head`, or nullptr. */
static char *find_header_line(const char *head, const char *keyword)
{
    for (head += strspn(head, "\r\n"); *head == '#'; head += strspn(head, "\r\n")) {
        size_t length = strcspn(head, "\r\n");
        if (g_str_has_prefix(head, keyword) && length > strlen(keyword))
            return g_strndup(head, length);
        head += length;
    }
    return nullptr;
}

/** Replaces each SPACE_SEPARATOR in `text` if the log uses them. Returns the new length. */
static size_t replace_space_separators(const zeek_log_t *log, char *text, size_t length)
{
    for (char *match = text; log->has_space_separators && (match = strstr(match, SPACE_SEPARATOR));) {
        const char *rest = match + strlen(SPACE_SEPARATOR);
        *match++ = log->separator;
        memmove(match, rest, text + length + 1 - rest);
        length -= rest - match;
    }
    return length;
}

static void normalize_header_line(const zeek_log_t *log, char *text)
{
    size_t length = replace_space_separators(log, text, strlen(text));
    while (length > 0 && (text[length - 1] == log->separator || text[length - 1] == ' '))
        text[--length] = '\0';
}

GArray *zeek_log_parse_header(const char *head, zeek_log_t *log)
{
    static const char *const numeric_types[] = {
        "count", "double", "int", "interval", "port", "time", nullptr
    };
    char *fields_line = find_header_line(head, FIELDS_KEYWORD);
    if (!fields_line)
        return nullptr;
    *log = (zeek_log_t){ fields_line, fields_line[strlen(FIELDS_KEYWORD)],
                         strstr(fields_line, SPACE_SEPARATOR) };
    g_autofree char *types_line = find_header_line(head, "#types") ?: g_strdup("#types");
    normalize_header_line(log, fields_line);
    normalize_header_line(log, types_line);
    const char separator[] = { log->separator, '\0' };
    g_auto(GStrv) names = g_strsplit(fields_line, separator, CSV_RECORD_MAX_FIELDS);
    g_auto(GStrv) types = g_strsplit(types_line, separator, CSV_RECORD_MAX_FIELDS);
    GArray *attributes = arff_new_attribute_list();
    for (size_t i = 1, name_count = g_strv_length(names), type_count = g_strv_length(types); i < name_count;
         i++) {
        arff_attribute_t attribute = { g_strdup(g_strstrip(names[i])),
                                       i < type_count &&
                                           g_strv_contains(numeric_types, g_strstrip(types[i])) };
        g_array_append_val(attributes, attribute);
    }
    return attributes;
}

int zeek_log_read_record(const zeek_log_t *log, line_reader_t *lines, csv_raw_record_t *record,
                         ntc_error_t *err)
{
    *record = (csv_raw_record_t){ .separator = log->separator };
    line_t *line = &record->line;
    int ret;
    while ((ret = line_reader_next(lines, line, err)) > 0 &&
           (line->text[0] == '#' || csv_raw_record_is_blank(record))) {
        if (!g_str_has_prefix(line->text, FIELDS_KEYWORD))
            continue;
        normalize_header_line(log, line->text);
        if (strcmp(line->text, log->fields_line) != 0)
            return ntc_fail(err, NTC_EINPUT,
                            "%s, line %" PRIu64 ": a concatenated Zeek log has other fields than the first",
                            line_reader_get_path(lines), line->number);
    }
    if (ret > 0)
        line->length = replace_space_separators(log, line->text, line->length);
    return ret;
}
