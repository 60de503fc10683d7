#include "table/arff.h"

#include <float.h>
#include <inttypes.h>

#define SPACE " \t"

/** If `text` starts with `keyword`, returns the text after it; otherwise nullptr. */
static const char *skip_keyword(const char *text, const char *keyword)
{
    text += strspn(text, SPACE);
    size_t length = strlen(keyword);
    if (g_ascii_strncasecmp(text, keyword, length) != 0 || g_ascii_isalnum(text[length]))
        return nullptr;
    return text + length + strspn(text + length, SPACE);
}

bool arff_has_header(const char *head)
{
    for (; *head; head += strcspn(head, "\r\n"), head += strspn(head, "\r\n"))
        if (skip_keyword(head, "@relation") || skip_keyword(head, "@attribute"))
            return true;
    return false;
}

/** Appends the value at *text, either quoted or ended by one of `delimiters`, to `out` and advances *text.
 * Returns false for an unterminated quote. */
static bool read_value(const char **text, const char *delimiters, GString *out)
{
    const char *cursor = *text + strspn(*text, SPACE);
    char quote = *cursor;
    if (quote != '\'' && quote != '"') {
        size_t length = strcspn(cursor, delimiters);
        g_string_append_len(out, cursor, (gssize)length);
        *text = cursor + length;
        return true;
    }
    for (cursor++; *cursor && *cursor != quote; cursor++) {
        bool escaped = *cursor == '\\' && cursor[1];
        cursor += escaped;
        g_string_append_c(out, !escaped         ? *cursor
                               : *cursor == 'n' ? '\n'
                               : *cursor == 't' ? '\t'
                               : *cursor == 'r' ? '\r'
                                                : *cursor);
    }
    *text = *cursor ? cursor + 1 + strspn(cursor + 1, SPACE) : cursor;
    return *cursor;
}

static void clear_attribute(gpointer attribute)
{
    g_free(((arff_attribute_t *)attribute)->name);
}

GArray *arff_new_attribute_list(void)
{
    GArray *attributes = g_array_new(FALSE, FALSE, sizeof(arff_attribute_t));
    g_array_set_clear_func(attributes, clear_attribute);
    return attributes;
}

/** Parses the declaration `text`. Returns an error message, or nullptr on success. */
static const char *add_attribute(GArray *attributes, const char *text)
{
    g_autoptr(GString) name = g_string_new(nullptr);
    if (!read_value(&text, SPACE "{", name))
        return "unterminated quote";
    text += strspn(text, SPACE);
    bool numeric =
        skip_keyword(text, "numeric") || skip_keyword(text, "real") || skip_keyword(text, "integer");
    if (!numeric && *text != '{' && !skip_keyword(text, "string") && !skip_keyword(text, "date"))
        return "an attribute needs a name, then numeric, string, date or a list in braces";
    if (attributes->len == CSV_RECORD_MAX_FIELDS)
        return "there are too many attributes";
    arff_attribute_t attribute = { g_strdup(name->str), numeric };
    g_array_append_val(attributes, attribute);
    return nullptr;
}

static bool is_empty_or_comment(const char *text)
{
    return text[strspn(text, SPACE ",")] == '\0' || text[strspn(text, SPACE)] == '%';
}

int arff_read_header(line_reader_t *lines, GArray **out, ntc_error_t *err)
{
    g_autoptr(GArray) attributes = arff_new_attribute_list();
    line_t line;
    int ret;
    while ((ret = line_reader_next(lines, &line, err)) > 0) {
        const char *declaration = skip_keyword(line.text, "@attribute"), *error_message = nullptr;
        if (declaration) {
            error_message = add_attribute(attributes, declaration);
        } else if (attributes->len > 0 && skip_keyword(line.text, "@data")) {
            *out = g_steal_pointer(&attributes);
            return NTC_OK;
        } else if (attributes->len > 0 && !is_empty_or_comment(line.text)) {
            error_message = "expected @attribute or @data";
        }
        if (error_message)
            return ntc_fail(err, NTC_EINPUT, "%s, line %" PRIu64 ": %s", line_reader_get_path(lines),
                            line.number, error_message);
    }
    return ret < 0 ? ret
                   : ntc_fail(err, NTC_EINPUT, "%s: the ARFF header has no attributes followed by @data",
                              line_reader_get_path(lines));
}

/** Writes the NUL-separated values of `text` to `out`. Returns 0, or the 1-based column with invalid
 * quoting. */
static size_t unquote_values(const char *text, const char *delimiters, GString *out)
{
    g_string_truncate(out, 0);
    for (size_t column = 1;; column++, text++) {
        if (!read_value(&text, delimiters, out) || !strchr(delimiters, *text))
            return column;
        if (*text == '\0' || *text == '%')
            return 0;
        g_string_append_c(out, '\0');
    }
}

static int skip_repeated_header(line_reader_t *lines, const GArray *attributes, uint64_t line_number,
                                ntc_error_t *err)
{
    g_autoptr(GArray) repeated = nullptr;
    int ret = arff_read_header(lines, &repeated, err);
    if (!repeated)
        return ret;
    bool is_equal = repeated->len == attributes->len;
    for (size_t i = 0; is_equal && i < attributes->len; i++)
        is_equal = g_str_equal(g_array_index(attributes, arff_attribute_t, i).name,
                               g_array_index(repeated, arff_attribute_t, i).name);
    return is_equal ? NTC_OK
                    : ntc_fail(err, NTC_EINPUT,
                               "%s, line %" PRIu64
                               ": a concatenated ARFF file has other attributes than the first",
                               line_reader_get_path(lines), line_number);
}

/** Removes a final instance weight such as {5} from the line and stores it. Returns false if it is invalid.
 */
static bool extract_weight(csv_raw_record_t *record)
{
    line_t *line = &record->line;
    char *brace = memrchr(line->text, '{', line->length), *end;
    const char *closing_brace = brace ? strchr(brace, '}') : nullptr;
    if (!closing_brace || !is_empty_or_comment(closing_brace + 1))
        return true;
    double weight = g_ascii_strtod(brace + 1, &end);
    record->weight = MAX(weight, DBL_MIN);
    *brace = '\0';
    line->length = brace - line->text;
    return end > brace + 1 && end + strspn(end, SPACE) == closing_brace && weight >= 0;
}

int arff_read_record(line_reader_t *lines, const GArray *attributes, GString *scratch,
                     csv_raw_record_t *record, ntc_error_t *err)
{
    line_t *line = &record->line;
    *record = (csv_raw_record_t){};
    for (bool is_row = false; !is_row;) {
        int ret = line_reader_next(lines, line, err);
        if (ret <= 0)
            return ret;
        bool is_header = skip_keyword(line->text, "@relation");
        is_row = !is_header && !is_empty_or_comment(line->text);
        if (is_header && (ret = skip_repeated_header(lines, attributes, line->number, err)) != NTC_OK)
            return ret;
    }

    const char *path = line_reader_get_path(lines);
    if (line->text[strspn(line->text, SPACE)] == '{')
        return ntc_fail(err, NTC_EINPUT,
                        "%s, line %" PRIu64 ": sparse rows are not supported; convert them with Weka's "
                        "SparseToNonSparse filter",
                        path, line->number);
    if (!extract_weight(record))
        return ntc_fail(err, NTC_EINPUT,
                        "%s, line %" PRIu64 ": the instance weight in braces must be a non-negative number",
                        path, line->number);
    record->separator = strchr(line->text, ',') ? ',' : '\t';
    if (!strpbrk(line->text, "'\"%"))
        return 1;
    size_t column = unquote_values(line->text, record->separator == ',' ? ",%" : "\t%", scratch);
    if (column)
        return ntc_fail(err, NTC_EINPUT,
                        "%s, line %" PRIu64 ", column %zu: the value does not end with its quote", path,
                        line->number, column);
    *record = (csv_raw_record_t){ { scratch->str, scratch->len, line->number }, '\0', record->weight };
    return 1;
}
