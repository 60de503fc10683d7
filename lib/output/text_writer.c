/* The human-readable text writer. Fields and rows are buffered until their column widths are known. */
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/text.h"
#include "output/writer.h"

/* A long table is flushed every BATCH_CELLS cells; column widths never decrease between batches. */
enum {
    MAX_COLUMNS = 32,
    BATCH_CELLS = 16384,
    COLUMN_GAP = 2
};

typedef struct {
    writer_t writer;
    writer_line_fn *sink;
    void *context;
    GPtrArray *cells; /* In row-major order. */
    size_t column_count, widths[MAX_COLUMNS];
    bool right_aligned[MAX_COLUMNS], is_omitted[MAX_COLUMNS];
    uint8_t optional_ranks[MAX_COLUMNS];
    size_t line_width; /* 0 is unlimited. */
    const char *title; /* Printed only if the section has content. */
    bool header_pending, blank_line_pending, has_output;
} text_writer_t;

/* A writer_line_fn whose context is a FILE *. Uses colour only on a terminal. */
static void print_to_stream(void *stream, text_style_t style, const char *line)
{
    static const char *const sgr_codes[TEXT_STYLE_COUNT] = { [TEXT_STYLE_HEADING] = "1",
                                                             [TEXT_STYLE_SUCCESS] = "32",
                                                             [TEXT_STYLE_WARNING] = "33",
                                                             [TEXT_STYLE_ERROR] = "1;31" };
    const char *no_color_env = style == TEXT_STYLE_PLAIN ? "1" : getenv("NO_COLOR");
    if ((!no_color_env || !*no_color_env) && isatty(fileno(stream)) && g_strcmp0(getenv("TERM"), "dumb") != 0)
        fprintf(stream, "\033[%sm%s\033[0m\n", sgr_codes[style], line);
    else
        fprintf(stream, "%s\n", line);
}

static size_t get_display_width(const char *text)
{
    size_t width = 0;
    while (text[width] && (unsigned char)text[width] < 0x80)
        width++;
    for (text += width; *text; text = g_utf8_next_char(text)) {
        gunichar c = g_utf8_get_char(text);
        width += g_unichar_iszerowidth(c) ? 0 : 1 + g_unichar_iswide(c);
    }
    return width;
}

static void emit_line(text_writer_t *text, text_style_t style, const char *line)
{
    if (text->blank_line_pending && text->has_output)
        text->sink(text->context, TEXT_STYLE_PLAIN, "");
    if (text->title)
        text->sink(text->context, TEXT_STYLE_HEADING, text->title);
    text->sink(text->context, style, line);
    text->title = nullptr;
    text->blank_line_pending = false;
    text->has_output = true;
}

static void append_spaces(GString *line, size_t space_count)
{
    size_t start = line->len;
    memset(g_string_set_size(line, start + space_count)->str + start, ' ', space_count);
}

static void omit_columns_that_do_not_fit(text_writer_t *text)
{
    size_t used_width = 0;
    for (unsigned rank = 0; rank <= UINT8_MAX; rank++) {
        for (size_t column = 0; column < text->column_count; column++) {
            if (text->optional_ranks[column] != rank)
                continue;
            text->is_omitted[column] = rank > 0 && used_width + text->widths[column] > text->line_width;
            used_width += text->is_omitted[column] ? 0 : text->widths[column] + COLUMN_GAP;
        }
    }
}

static void text_flush(writer_t *writer)
{
    text_writer_t *text = (text_writer_t *)writer;
    if (text->header_pending && text->line_width)
        omit_columns_that_do_not_fit(text);
    g_autoptr(GString) line = g_string_new(nullptr);
    for (size_t i = 0; i < text->cells->len; i++) {
        const char *cell = text->cells->pdata[i];
        size_t column = i % text->column_count, padding = text->widths[column] - get_display_width(cell);
        size_t left_padding = text->right_aligned[column] ? padding : 0;
        if (!text->is_omitted[column]) {
            append_spaces(line, left_padding);
            g_string_append(line, cell);
            append_spaces(line, padding - left_padding + COLUMN_GAP);
        }
        if (column + 1 < text->column_count)
            continue;
        emit_line(text, text->header_pending ? TEXT_STYLE_HEADING : TEXT_STYLE_PLAIN, g_strchomp(line->str));
        text->header_pending = false;
        g_string_truncate(line, 0);
    }
    g_ptr_array_set_size(text->cells, 0);
}

static void finish_table(text_writer_t *text)
{
    text_flush(&text->writer);
    text->column_count = 0;
    memset(text->widths, 0, sizeof(text->widths));
    memset(text->right_aligned, 0, sizeof(text->right_aligned));
    memset(text->is_omitted, 0, sizeof(text->is_omitted));
}

static void add_cell(text_writer_t *text, size_t column, value_t value)
{
    g_assert(column < MAX_COLUMNS);
    char *cell =
        value.kind == VALUE_TEXT ? text_escape_unprintable(value.text) : g_strdup(value_format(value).text);
    text->widths[column] = MAX(text->widths[column], get_display_width(cell));
    text->column_count = MAX(text->column_count, column + 1);
    g_ptr_array_add(text->cells, cell);
}

static void text_write_field(writer_t *writer, const writer_field_t *field)
{
    text_writer_t *text = (text_writer_t *)writer;
    if (!field->name.title)
        return;
    add_cell(text, 0, value_from_text(field->name.title));
    add_cell(text, 1, field->value);
}

static void add_row(text_writer_t *text, const writer_field_t *cells, size_t count, bool is_header)
{
    size_t column = 0;
    for (const writer_field_t *cell = cells; cell < cells + count; cell++) {
        if (!cell->name.title)
            continue;
        value_kind_t kind = cell->value.kind;
        text->right_aligned[column] |= kind >= VALUE_INTEGER && kind != VALUE_BAR && kind != VALUE_TIME;
        text->optional_ranks[column] = cell->name.optional_rank;
        add_cell(text, column++, is_header ? value_from_text(cell->name.title) : cell->value);
    }
}

static void text_write_row(writer_t *writer, const writer_field_t *cells, size_t count)
{
    text_writer_t *text = (text_writer_t *)writer;
    if (text->column_count == 0) {
        add_row(text, cells, count, true);
        text->header_pending = true;
    }
    add_row(text, cells, count, false);
    if (text->cells->len >= BATCH_CELLS)
        text_flush(writer);
}

static void text_close_section(writer_t *writer)
{
    text_writer_t *text = (text_writer_t *)writer;
    finish_table(text);
    text->title = nullptr;
    text->blank_line_pending = true;
}

static void text_open_section(writer_t *writer, writer_section_t, writer_name_t name)
{
    text_close_section(writer);
    ((text_writer_t *)writer)->title = name.title;
}

static void text_print_line(writer_t *writer, text_style_t style, const char *message)
{
    text_writer_t *text = (text_writer_t *)writer;
    g_autofree char *line = text_escape_unprintable(message);
    finish_table(text);
    emit_line(text, style, line);
}

static void text_finish(writer_t *writer)
{
    text_flush(writer);
    g_ptr_array_unref(((text_writer_t *)writer)->cells);
}

writer_t *writer_new_text(writer_line_fn *sink, void *context)
{
    text_writer_t *text = g_new0(text_writer_t, 1);
    text->writer = (writer_t){ .open_section = text_open_section,
                               .close_section = text_close_section,
                               .write_field = text_write_field,
                               .write_row = text_write_row,
                               .print_line = text_print_line,
                               .flush = text_flush,
                               .finish = text_finish };
    text->sink = sink;
    text->context = context;
    text->cells = g_ptr_array_new_with_free_func(g_free);
    return &text->writer;
}

writer_t *writer_new_text_stream(FILE *stream)
{
    writer_t *writer = writer_new_text(print_to_stream, stream);
    struct winsize size;
    if (ioctl(fileno(stream), TIOCGWINSZ, &size) == 0)
        ((text_writer_t *)writer)->line_width = size.ws_col;
    return writer;
}
