#include "table/table_writer.h"

#include <fcntl.h>
#include <glib.h>

#include "base/clock.h"
#include "base/decimal.h"
#include "base/text.h"
#include "feature/feature.h"
#include "table/identity_columns.h"

enum {
    BUFFER_BYTES = 256 << 10,
    WRITEBACK_BYTES = 8 << 20,
    NUMBER_CACHE_BITS = 12
};

static constexpr uint64_t GOLDEN_RATIO = 0x9e3779b97f4a7c15;

/* Text that consists of only these characters needs no quoting in any reader. */
#define UNQUOTED_CHARACTERS G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_-./:"

/* A cached number and its cell text, with the leading comma. Most values repeat a recent one. */
typedef struct {
    double value;
    char text[23];
    uint8_t length;
} formatted_number_t;

struct table_writer {
    FILE *stream;
    table_writer_format_t format;
    flow_window_t window;
    bool has_labels;
    size_t feature_column_count, packet_count;
    GString *buffer;
    GHashTable *cell_cache; /* Maps a string's address to its quoted cell text. */
    char *quality_cache[1 << FLOW_QUALITY_COUNT];
    formatted_number_t number_cache[1 << NUMBER_CACHE_BITS];
    size_t unsynced_bytes;
    int error;
};

/* Weka parses an apostrophe as a quote and a percent sign as a comment, even in CSV. */
static char *format_csv_cell(const char *text)
{
    char *cell = text_escape_csv_field(text);
    if (*cell == '"' || cell[strspn(cell, UNQUOTED_CHARACTERS)] == '\0')
        return cell;
    char *quoted = g_strdup_printf("\"%s\"", cell);
    g_free(cell);
    return quoted;
}

static char *format_arff_cell(const char *text)
{
    if (text[strspn(text, UNQUOTED_CHARACTERS)] == '\0')
        return g_strdup(text);
    GString *cell = g_string_new(text);
    g_string_replace(cell, "\\", "\\\\", 0);
    g_string_replace(cell, "'", "\\'", 0);
    return g_string_free(g_string_append_c(g_string_prepend_c(cell, '\''), '\''), FALSE);
}

static char *format_cell(const table_writer_t *writer, const char *text)
{
    g_autofree char *printable = text_escape_unprintable(text);
    return writer->format == TABLE_WRITER_ARFF ? format_arff_cell(printable) : format_csv_cell(printable);
}

/* nullptr and the empty string are written as missing values. */
static const char *get_text_cell(table_writer_t *writer, const char *text)
{
    if (!text || !*text)
        return writer->format == TABLE_WRITER_ARFF ? "?" : "";
    char *cell = g_hash_table_lookup(writer->cell_cache, text);
    if (!cell) {
        cell = format_cell(writer, text);
        g_hash_table_insert(writer->cell_cache, (void *)text, cell);
    }
    return cell;
}

static void add_column(table_writer_t *writer, const char *name, const char *arff_type)
{
    if (writer->format == TABLE_WRITER_ARFF)
        g_string_append_printf(writer->buffer, "@attribute %s %s\n", name, arff_type);
    else
        g_string_append_printf(writer->buffer, "%s%s", writer->buffer->len ? "," : "", name);
}

static void add_class_column(table_writer_t *writer, const label_set_t *labels)
{
    GHashTable *seen = g_hash_table_new(g_str_hash, g_str_equal);
    GString *type = g_string_new("{");
    for (size_t i = 0; i < label_set_get_count(labels); i++) {
        const char *name = label_set_get_row(labels, i)->label;
        if (g_hash_table_add(seen, (void *)name))
            g_string_append_printf(type, "%s%s", i ? "," : "", get_text_cell(writer, name));
    }
    add_column(writer, "label", g_string_append_c(type, '}')->str);
    g_string_free(type, TRUE);
    g_hash_table_destroy(seen);
}

static void add_header(table_writer_t *writer, const label_set_t *labels)
{
    if (writer->format == TABLE_WRITER_ARFF)
        g_string_append(writer->buffer, "@relation flows\n");
    for (size_t i = 0; i < G_N_ELEMENTS(identity_columns); i++)
        add_column(writer, identity_columns[i].name, identity_columns[i].arff_type);
    if (labels)
        add_column(writer, "group", "string");
    for (size_t i = 0; i < writer->feature_column_count; i++)
        add_column(writer, feature_get_info(i)->name, "numeric");
    for (size_t i = 0; i < 2 * writer->packet_count; i++) {
        g_autofree char *name =
            g_strdup_printf("%s%zu", i < writer->packet_count ? PACKET_SIZE_PREFIX : PACKET_GAP_PREFIX,
                            i < writer->packet_count ? i + 1 : i + 1 - writer->packet_count);
        add_column(writer, name, "numeric");
    }
    if (labels)
        add_class_column(writer, labels);
    g_string_append(writer->buffer, writer->format == TABLE_WRITER_ARFF ? "@data\n" : "\n");
}

table_writer_t *table_writer_new(FILE *stream, table_writer_format_t format, flow_window_t window,
                                 uint32_t packet_count, const label_set_t *labels)
{
    table_writer_t *writer = g_new(table_writer_t, 1);
    *writer = (table_writer_t){ .stream = stream,
                                .format = format,
                                .window = window,
                                .packet_count = packet_count,
                                .has_labels = labels != nullptr,
                                .feature_column_count = feature_get_count(),
                                .buffer = g_string_sized_new(BUFFER_BYTES),
                                .cell_cache = g_hash_table_new_full(nullptr, nullptr, nullptr, g_free) };
    add_header(writer, labels);
    return writer;
}

void table_writer_free(table_writer_t *writer)
{
    if (!writer)
        return;
    for (size_t i = 0; i < G_N_ELEMENTS(writer->quality_cache); i++)
        g_free(writer->quality_cache[i]);
    g_hash_table_destroy(writer->cell_cache);
    g_string_free(writer->buffer, TRUE);
    g_free(writer);
}

static const char *get_quality_text(table_writer_t *writer, unsigned quality)
{
#define AS_TEXT(name, text) text,
    static const char *const names[] = { FLOW_QUALITY_FLAGS(AS_TEXT) };
#undef AS_TEXT
    if (!writer->quality_cache[quality]) {
        GString *text = g_string_new(nullptr);
        for (unsigned bit = 0; bit < FLOW_QUALITY_COUNT; bit++)
            if (quality >> bit & 1)
                g_string_append_printf(text, "%s%s", text->len ? "," : "", names[bit]);
        writer->quality_cache[quality] = g_string_free(text, FALSE);
    }
    return writer->quality_cache[quality];
}

static char *append_text(char *out, const char *cell)
{
    *out = ',';
    return stpcpy(out + 1, cell);
}

static char *append_integer(char *out, uint64_t value)
{
    *out = ',';
    return decimal_format_integer(out + 1, value);
}

static char *append_flow_identity(char *out, const flow_t *flow)
{
    out = append_integer(decimal_format_seconds(out, flow->first_ns), flow->proto);
    for (side_t side = 0; side < SIDE_COUNT; side++) {
        *out++ = ',';
        out += addr_format(&flow->addr[side], out);
        out = append_integer(out, flow->port[side]);
    }
    return out;
}

static void format_number(formatted_number_t *entry, double value, table_writer_format_t format)
{
    char text[1 + DECIMAL_BUFFER_SIZE] = ",?";
    const char *end = value == FEATURE_MISSING ? text + 1 + (format == TABLE_WRITER_ARFF)
                                               : decimal_format_double(text + 1, value);
    entry->value = value;
    entry->length = end - text;
    memcpy(entry->text, text, sizeof(entry->text));
}

static char *append_values(table_writer_t *writer, char *out, const double *values, size_t count)
{
    for (const double *value = values, *end = values + count; value < end; value++) {
        uint64_t bits;
        memcpy(&bits, value, sizeof(bits));
        formatted_number_t *entry =
            &writer->number_cache[(bits ^ bits >> 32) * GOLDEN_RATIO >> (64 - NUMBER_CACHE_BITS)];
        if (entry->value != *value || entry->length == 0)
            format_number(entry, *value, writer->format);
        memcpy(out, entry->text, sizeof(entry->text));
        out += entry->length;
    }
    return out;
}

/** Appends the signed sizes of the first payload packets, then the seconds since the preceding one. */
static char *append_packets(table_writer_t *writer, char *out, const flow_t *flow)
{
    double values[2 * TABLE_WRITER_MAX_PACKETS];
    size_t count = writer->packet_count, filled_count = 0;
    for (size_t i = 0; i < 2 * count; i++)
        values[i] = FEATURE_MISSING;
    int64_t previous_ns = flow->first_ns;
    for (size_t i = 0; i < flow->summary_count && filled_count < count; i++) {
        const packet_summary_t *packet = &flow->packet_summaries[i];
        if (!packet->payload_length)
            continue;
        values[filled_count] =
            (packet_summary_get_side(packet) == SIDE_SERVER ? -1.0 : 1.0) * packet->payload_length;
        values[count + filled_count++] = clock_ns_to_seconds(MAX(packet->time_ns - previous_ns, 0));
        previous_ns = MAX(previous_ns, packet->time_ns);
    }
    return append_values(writer, out, values, 2 * count);
}

void table_writer_add_row(table_writer_t *writer, const table_writer_row_t *row, const double *values)
{
    const char *source = get_text_cell(writer, row->source);
    const char *quality = get_text_cell(writer, get_quality_text(writer, row->flow.quality));
    const char *label = get_text_cell(writer, row->label ? row->label->label : nullptr);
    /* Not cached: the name's address is reused. */
    g_autofree char *formatted_name =
        row->flow.server_name ? format_cell(writer, row->flow.server_name) : nullptr;
    const char *server_name = formatted_name ?: get_text_cell(writer, nullptr);
    char group_buffer[FLOW_GROUP_SIZE];
    const char *group = row->label && !row->label->group
                            ? flow_format_group(&row->flow, group_buffer)
                            : get_text_cell(writer, row->label ? row->label->group : nullptr);

    size_t start = writer->buffer->len,
           number_count =
               G_N_ELEMENTS(identity_columns) + writer->feature_column_count + 2 * writer->packet_count;
    size_t text_length =
        strlen(server_name) + strlen(source) + strlen(quality) + strlen(label) + strlen(group);
    char *out =
        g_string_set_size(writer->buffer, start + number_count * DECIMAL_BUFFER_SIZE + text_length)->str +
        start;

    out = append_text(append_flow_identity(out, &row->flow), source);
    out = writer->window.payload_packets ? append_integer(out, writer->window.payload_packets)
                                         : append_text(out, "all");
    out = append_text(append_text(out, quality), server_name);
    if (writer->has_labels)
        out = append_text(out, group);
    out =
        append_packets(writer, append_values(writer, out, values, writer->feature_column_count), &row->flow);
    if (writer->has_labels)
        out = append_text(out, label);
    *out++ = '\n';

    if (g_string_truncate(writer->buffer, out - writer->buffer->str)->len >= BUFFER_BYTES)
        table_writer_flush(writer);
}

void table_writer_flush(table_writer_t *writer)
{
    if (!writer->error &&
        fwrite(writer->buffer->str, 1, writer->buffer->len, writer->stream) < writer->buffer->len)
        writer->error = errno;
    writer->unsynced_bytes += writer->buffer->len;
    g_string_truncate(writer->buffer, 0);

    /* Advisory: starts asynchronous writeback, so that the final fsync has little left to write. */
    if (writer->unsynced_bytes >= WRITEBACK_BYTES) {
        sync_file_range(fileno(writer->stream), 0, 0, SYNC_FILE_RANGE_WRITE);
        writer->unsynced_bytes = 0;
    }
}

int table_writer_get_error(const table_writer_t *writer)
{
    return writer->error;
}
