/* The JSON writer: one single-line document, or one document per row. Output is streamed, so rows are not
 * buffered. */
#include <jansson.h>

#include "output/writer.h"

enum {
    MAX_DEPTH = 8
};

typedef struct {
    writer_t writer;
    FILE *stream;
    char closing_brackets[MAX_DEPTH]; /* A stack, with one entry per open container. */
    size_t depth;
    bool is_json_lines, needs_comma;
} json_writer_t;

static bool needs_escaping(const char *text)
{
    for (const unsigned char *c = (const unsigned char *)text; *c; c++)
        if (*c < ' ' || *c > '~' || *c == '"' || *c == '\\')
            return true;
    return false;
}

/* Escapes all non-ASCII characters, so that no Unicode control character reaches a terminal. */
static void write_string(FILE *stream, const char *text)
{
    json_t *string = json_string(text);
    if (!string) {
        g_autofree char *valid_utf8 = g_utf8_make_valid(text, -1);
        string = json_string(valid_utf8);
    }
    json_dumpf(string, stream, JSON_ENCODE_ANY | JSON_ENSURE_ASCII);
    json_decref(string);
}

static void open_container(json_writer_t *json, const char brackets[2])
{
    g_assert(json->depth < MAX_DEPTH);
    fputc_unlocked(brackets[0], json->stream);
    json->closing_brackets[json->depth++] = brackets[1];
    json->needs_comma = false;
}

static void close_container(json_writer_t *json)
{
    fputc_unlocked(json->closing_brackets[--json->depth], json->stream);
    json->needs_comma = json->depth > 0;
    if (json->depth == 0)
        fputc_unlocked('\n', json->stream);
}

/* `key` is program-defined and is not escaped; untrusted text occurs only in values. */
static void start_item(json_writer_t *json, const char *key)
{
    if (key && json->depth == 0)
        open_container(json, "{}");
    if (json->needs_comma)
        fputc_unlocked(',', json->stream);
    json->needs_comma = true;
    if (!key)
        return;
    fputc_unlocked('"', json->stream);
    fputs_unlocked(key, json->stream);
    fputs_unlocked("\":", json->stream);
}

static void json_write_field(writer_t *writer, const writer_field_t *field)
{
    json_writer_t *json = (json_writer_t *)writer;
    if (!field->name.key)
        return;
    start_item(json, field->name.key);
    if (field->value.kind == VALUE_TEXT && needs_escaping(field->value.text)) {
        write_string(json->stream, field->value.text);
        return;
    }
    if (field->value.kind == VALUE_TEXT || field->value.kind == VALUE_SAFE_TEXT) {
        fputc_unlocked('"', json->stream);
        fputs_unlocked(field->value.text, json->stream);
        fputc_unlocked('"', json->stream);
        return;
    }
    formatted_text_t raw = value_format_raw(field->value);
    fputs_unlocked(raw.text[0] ? raw.text : "null", json->stream);
}

static void json_open_section(writer_t *writer, writer_section_t section, writer_name_t name)
{
    json_writer_t *json = (json_writer_t *)writer;
    json->is_json_lines = section == SECTION_STREAM;
    if (json->is_json_lines)
        return;
    start_item(json, name.key);
    open_container(json, section == SECTION_OBJECT ? "{}" : "[]");
}

static void json_close_section(writer_t *writer)
{
    json_writer_t *json = (json_writer_t *)writer;
    if (!json->is_json_lines)
        close_container(json);
    json->is_json_lines = false;
}

static void json_write_row(writer_t *writer, const writer_field_t *cells, size_t count)
{
    json_writer_t *json = (json_writer_t *)writer;
    start_item(json, nullptr);
    open_container(json, "{}");
    for (size_t i = 0; i < count; i++)
        json_write_field(writer, &cells[i]);
    close_container(json);
}

static void json_write_preformatted(writer_t *writer, const char *key, const char *document)
{
    json_writer_t *json = (json_writer_t *)writer;
    start_item(json, key);
    fputs(document, json->stream);
}

static void json_finish(writer_t *writer)
{
    json_writer_t *json = (json_writer_t *)writer;
    while (json->depth > 0)
        close_container(json);
}

writer_t *writer_new_json(FILE *stream)
{
    json_writer_t *json = g_new0(json_writer_t, 1);
    json->writer = (writer_t){ .open_section = json_open_section,
                               .close_section = json_close_section,
                               .write_field = json_write_field,
                               .write_row = json_write_row,
                               .write_json = json_write_preformatted,
                               .finish = json_finish };
    json->stream = stream;
    return &json->writer;
}
