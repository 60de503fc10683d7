/* The rows of one table, under a header of their keys. */
#include "base/text.h"
#include "output/writer.h"

typedef struct {
    writer_t writer;
    FILE *stream;
    bool has_header;
} csv_writer_t;

static void put_value(FILE *stream, value_t value)
{
    g_autofree char *quoted = value.kind == VALUE_TEXT ? text_csv_field(value.text) : nullptr;
    fputs_unlocked(quoted ? quoted : spell_exactly(value).text, stream);
}

static void put_line(FILE *stream, const field_t *cells, size_t count, bool header)
{
    const char *separator = "";
    for (const field_t *cell = cells; cell < cells + count; cell++) {
        if (!cell->name.key)
            continue;
        fputs_unlocked(separator, stream);
        put_value(stream, header ? value_text(cell->name.key) : cell->value);
        separator = ",";
    }
    fputc_unlocked('\n', stream);
}

static void csv_columns(writer_t *writer, const field_t *cells, size_t count)
{
    csv_writer_t *csv = (csv_writer_t *)writer;
    if (!csv->has_header)
        put_line(csv->stream, cells, count, true);
    csv->has_header = true;
}

static void csv_row(writer_t *writer, const field_t *cells, size_t count)
{
    csv_columns(writer, cells, count);
    put_line(((csv_writer_t *)writer)->stream, cells, count, false);
}

writer_t *writer_new_csv(FILE *stream)
{
    csv_writer_t *csv = g_new(csv_writer_t, 1);
    *csv = (csv_writer_t){ { .row = csv_row, .columns = csv_columns }, stream };
    return &csv->writer;
}
