#include "table/table_layout.h"

#include "base/text.h"
#include "table/arff.h"
#include "table/cell.h"
#include "table/column_roles.h"

enum {
    TITLE_MAX_ROWS = 64
};

/** A row split into cells, without trailing empty cells. */
typedef struct {
    char *text;
    GPtrArray *cells;
    size_t nonempty_count;
} split_row_t;

typedef struct {
    split_row_t *rows;
    size_t count;
    char separator;
} layout_sample_t;

static split_row_t split_row(csv_raw_record_t record)
{
    split_row_t row = { g_memdup2(record.line.text, record.line.length + 1), g_ptr_array_new() };
    record.line.text = row.text;
    int trimmed_count = 0;
    for (char *cursor = row.text;
         csv_raw_record_has_field(&record, cursor) && row.cells->len < CSV_RECORD_MAX_FIELDS;) {
        char *cell = csv_raw_record_next_field(&record, &cursor);
        g_ptr_array_add(row.cells, cell);
        row.nonempty_count += *cell != '\0';
        trimmed_count = *cell ? (int)row.cells->len : trimmed_count;
    }
    g_ptr_array_set_size(row.cells, trimmed_count);
    return row;
}

static const char *get_cell(const split_row_t *row, size_t column)
{
    return column < row->cells->len ? row->cells->pdata[column] : "";
}

static bool is_number(const char *text)
{
    double value;
    return cell_parse_number(text, '.', &value) || cell_parse_number(text, ',', &value);
}

/** Returns the most frequent cell count among the rows with more than one cell. */
static size_t get_modal_width(const layout_sample_t *sample)
{
    size_t modal_width = 1, max_width = 1;
    for (size_t i = 0; i < sample->count; i++)
        max_width = MAX(max_width, sample->rows[i].cells->len);
    g_autofree size_t *histogram = g_new0(size_t, max_width + 1);
    for (size_t i = 0; i < sample->count; i++) {
        size_t width = sample->rows[i].cells->len;
        histogram[width] += width > 1;
        if (width > 1 && (histogram[width] > histogram[modal_width] ||
                          (histogram[width] == histogram[modal_width] && width > modal_width)))
            modal_width = width;
    }
    return modal_width;
}

/** Returns the index of the first row after any title rows, which are short or at least half empty. */
static size_t skip_title(const layout_sample_t *sample, size_t width)
{
    for (size_t i = 0; i < MIN(sample->count, TITLE_MAX_ROWS); i++)
        if (sample->rows[i].cells->len >= width && 2 * sample->rows[i].nonempty_count > width)
            return i;
    return 0;
}

static table_column_type_t infer_column_type(const layout_sample_t *sample, size_t first_row, size_t column)
{
    size_t number_count = 0, boolean_count = 0, text_count = 0;
    for (size_t i = first_row; i < sample->count; i++) {
        const char *text = get_cell(&sample->rows[i], column);
        double value;
        if (is_number(text) || cell_has_unit(text))
            number_count++;
        else if (cell_parse_boolean(text, &value))
            boolean_count++;
        else if (!cell_is_missing(text))
            text_count++;
    }
    /* A minority of text cells in a numeric column are reported as errors; they do not make the column
     * categorical. */
    return number_count > text_count + boolean_count ? COLUMN_NUMERIC
           : text_count > 0                          ? COLUMN_TEXT
           : boolean_count + number_count > 0        ? COLUMN_BOOLEAN
                                                     : COLUMN_EMPTY;
}

/** Whether a later row has the last cell of rows[index], as data rows share a class. With a numeric_column,
 * only rows that have a number there count, which excludes repeated headers. */
static bool has_recurring_class(const layout_sample_t *sample, size_t index, const size_t *numeric_column)
{
    const split_row_t *row = &sample->rows[index];
    size_t end = row->cells->len - 1;
    for (const split_row_t *later = row + 1; later < sample->rows + sample->count; later++) {
        const char *text = numeric_column ? get_cell(later, *numeric_column) : nullptr;
        if (strcmp(get_cell(row, end), get_cell(later, end)) == 0 &&
            (!text || is_number(text) || cell_has_unit(text)))
            return true;
    }
    return false;
}

/** A row is a header if it has text above a numeric column, has no numbers, or numbers the columns in
 * ascending order, as pandas and Moore's data sets do. A row that ends in a class is data. */
static bool is_header(const layout_sample_t *sample, size_t index)
{
    const split_row_t *row = &sample->rows[index];
    size_t number_count = 0, text_column = SIZE_MAX;
    bool is_index_sequence = true;
    double last = -1, value;
    for (size_t column = 0; column < row->cells->len; column++) {
        const char *text = get_cell(row, column);
        if (is_number(text)) {
            number_count++;
            is_index_sequence = is_index_sequence && cell_parse_number(text, '.', &value) &&
                                !strchr(text, '.') && value > last;
            last = is_index_sequence ? value : last;
        } else if (text_column == SIZE_MAX && !cell_is_missing(text) &&
                   infer_column_type(sample, index + 1, column) == COLUMN_NUMERIC) {
            text_column = column;
        }
    }
    if (text_column == SIZE_MAX)
        return is_index_sequence && (number_count == 0 || !has_recurring_class(sample, index, nullptr));
    /* In the header "id,0,1,2", the last index may equal a numeric class. */
    return (is_index_sequence && number_count > 1 && is_number(get_cell(row, row->cells->len - 1))) ||
           !has_recurring_class(sample, index, &text_column);
}

static void infer_decimal_mark(const layout_sample_t *sample, table_layout_t *layout)
{
    size_t point_count = 0, comma_count = 0;
    for (size_t i = layout->first_row; i < sample->count; i++) {
        for (size_t column = 0; column < MIN(layout->column_count, sample->rows[i].cells->len); column++) {
            const char *text = get_cell(&sample->rows[i], column);
            double value;
            if (layout->columns[column].type != COLUMN_NUMERIC || !strpbrk(text, ".,"))
                continue;
            bool point = cell_parse_number(text, '.', &value), comma = cell_parse_number(text, ',', &value);
            point_count += point && !comma;
            comma_count += comma && !point;
        }
    }
    layout->decimal_mark = comma_count > point_count ? ',' : '.';
    /* Spreadsheets that separate fields with semicolons write one thousand as 1.000. */
    layout->ambiguous_marks = comma_count != point_count ? "" : sample->separator == ';' ? ".," : ",";
}

static char *make_unique_name(GHashTable *used_names, const char *raw_name, size_t column)
{
    char *name = *raw_name ? text_escape_unprintable(text_unescape_csv_field(raw_name))
                           : g_strdup_printf("column %zu", column + 1);
    while (g_hash_table_contains(used_names, name)) {
        char *suffixed_name = g_strdup_printf("%s (column %zu)", name, column + 1);
        g_free(name);
        name = suffixed_name;
    }
    g_hash_table_add(used_names, name);
    return name;
}

static void init_columns(const layout_sample_t *sample, const GArray *attributes, const split_row_t *header,
                         table_layout_t *layout)
{
    g_autoptr(GHashTable) used_names = g_hash_table_new(g_str_hash, g_str_equal);
    layout->columns = g_new0(table_column_t, layout->column_count);
    for (size_t i = 0; i < layout->column_count; i++) {
        const arff_attribute_t *declared =
            attributes ? &g_array_index(attributes, arff_attribute_t, i) : nullptr;
        const char *name = declared ? declared->name : header ? get_cell(header, i) : "";
        layout->columns[i] = (table_column_t){
            .name = make_unique_name(used_names, name, i),
            .type = declared && declared->numeric ? COLUMN_NUMERIC
                                                  : infer_column_type(sample, layout->first_row, i),
            .unnamed = header && !*name,
        };
        if (declared && layout->columns[i].type == COLUMN_EMPTY)
            layout->columns[i].type = COLUMN_TEXT;
    }
}

bool table_layout_infer(const row_batch_t *rows, const GArray *attributes, table_layout_t *layout)
{
    layout_sample_t sample = { g_new(split_row_t, row_batch_get_count(rows)), row_batch_get_count(rows) };
    for (size_t i = 0; i < sample.count; i++) {
        sample.rows[i] = split_row(row_batch_get(rows, i));
        sample.separator = row_batch_get(rows, i).separator;
    }

    *layout = (table_layout_t){ .column_count = attributes ? attributes->len : 0 };
    const split_row_t *header = nullptr;
    if (!attributes && sample.count > 0) {
        layout->column_count = get_modal_width(&sample);
        layout->first_row = skip_title(&sample, layout->column_count);
        if (is_header(&sample, layout->first_row)) {
            layout->has_header = true;
            header = &sample.rows[layout->first_row++];
            layout->column_count = MAX(layout->column_count, header->cells->len);
        }
    }
    init_columns(&sample, attributes, header, layout);
    if (layout->column_count > 0)
        column_roles_assign(layout);
    infer_decimal_mark(&sample, layout);

    for (size_t i = 0; i < sample.count; i++) {
        g_ptr_array_unref(sample.rows[i].cells);
        g_free(sample.rows[i].text);
    }
    g_free(sample.rows);
    return layout->first_row < sample.count;
}

void table_layout_clear(table_layout_t *layout)
{
    for (size_t i = 0; i < layout->column_count; i++)
        g_free(layout->columns[i].name);
    g_free(layout->columns);
    *layout = (table_layout_t){};
}
