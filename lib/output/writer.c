#include "output/writer.h"

#include <jansson.h>
#include <stdarg.h>

void writer_finish(writer_t *writer)
{
    if (writer && writer->finish)
        writer->finish(writer);
    g_free(writer);
}

void writer_open(writer_t *writer, part_t part, const char *key, const char *title)
{
    if (writer->open)
        writer->open(writer, part, (name_t){ key, title });
}

void writer_close(writer_t *writer)
{
    if (writer->close)
        writer->close(writer);
}

void writer_field(writer_t *writer, const char *key, const char *title, value_t value)
{
    writer_fields(writer, &(field_t){ { key, title }, value }, 1);
}

void writer_fields(writer_t *writer, const field_t *fields, size_t count)
{
    for (size_t i = 0; writer->field && i < count; i++)
        writer->field(writer, &fields[i]);
}

void writer_row(writer_t *writer, const field_t *cells, size_t count)
{
    writer->row(writer, cells, count);
}

void writer_columns(writer_t *writer, const field_t *cells, size_t count)
{
    if (writer->columns)
        writer->columns(writer, cells, count);
}

void writer_say(writer_t *writer, tone_t tone, const char *format, ...)
{
    if (!writer->say)
        return;
    va_list args;
    va_start(args, format);
    g_autofree char *sentence = g_strdup_vprintf(format, args);
    va_end(args);
    writer->say(writer, tone, sentence);
}

void writer_break(writer_t *writer)
{
    if (writer_is_for_people(writer))
        writer_close(writer);
}

void writer_list(writer_t *writer, const char *key, const char *title, char *const *names, size_t count)
{
    g_autoptr(GString) text = g_string_new(nullptr);
    json_auto_t *array = json_array();
    for (size_t i = 0; i < count; i++) {
        g_string_append_printf(text, "%s%s", i ? ", " : "", names[i]);
        json_array_append_new(array, json_string(names[i]));
    }
    g_autofree char *json = json_dumps(array, JSON_COMPACT | JSON_ENSURE_ASCII);
    writer_document(writer, key, json, "");
    writer_field(writer, nullptr, count ? title : nullptr, value_text(text->str));
}

void writer_document(writer_t *writer, const char *key, const char *json, const char *text)
{
    if (writer->json)
        writer->json(writer, key, json);
    g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
    for (char **line = lines; *line && (**line || line[1]); line++)
        writer_say(writer, TONE_PLAIN, "%s", *line);
}

void writer_flush(writer_t *writer)
{
    if (writer->flush)
        writer->flush(writer);
}
