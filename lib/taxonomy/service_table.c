#include "taxonomy/service_table.h"

#include <inttypes.h>

#include "base/text.h"
#include "io/csv_reader.h"
#include "taxonomy/application.h"
#include "taxonomy/class_name.h"
#include "taxonomy/domain_name.h"

enum {
    COLUMN_SERVICE,
    COLUMN_CLASS,
    COLUMN_DOMAINS,
    COLUMN_PREFIXES,
    COLUMN_COUNT
};
enum {
    SERVICE_NAME_MAX_BYTES = 255,
    NO_PARENT = -1
};

typedef struct {
    catalog_service_t service;
    uint64_t first_line;
} service_entry_t;

typedef struct {
    addr_integer_t first, last;
    const service_entry_t *entry;
    uint64_t line;
    int parent_index; /* Of the smallest prefix that contains this one. */
} prefix_entry_t;

struct service_table {
    GHashTable *entry_by_name, *entry_by_domain; /* entry_by_name owns the entries. */
    GStringChunk *domains;
    GArray *prefixes; /* Of prefix_entry_t, by ascending first address, and then by descending size. */
};

void service_table_free(service_table_t *table)
{
    if (!table)
        return;
    g_hash_table_unref(table->entry_by_name);
    g_hash_table_unref(table->entry_by_domain);
    g_string_chunk_free(table->domains);
    g_array_unref(table->prefixes);
    g_free(table);
}

/* Not g_intern_string: it leaks its whole index each time that grows by 2,048 entries, which for a million
 * names is 2 GB. */
static const char *intern_name(const char *name)
{
    static GStringChunk *names;
    G_LOCK_DEFINE_STATIC(names);
    G_LOCK(names);
    names = names ?: g_string_chunk_new(1 << 16);
    const char *interned_name = g_string_chunk_insert_const(names, name);
    G_UNLOCK(names);
    return interned_name;
}

static int check_service_name(const char *name, ntc_error_t *err)
{
    if (!*name || strlen(name) > SERVICE_NAME_MAX_BYTES)
        return ntc_fail(err, NTC_EINPUT, "the name of a service must have 1 to %d bytes",
                        SERVICE_NAME_MAX_BYTES);
    const char *rest = name;
    while (g_ascii_isprint(*rest))
        rest++;
    g_autofree char *printable = *rest ? text_escape_unprintable(name) : nullptr;
    if (printable && strcmp(printable, name) != 0)
        return ntc_fail(err, NTC_EINPUT, "the name '%s' has control characters or is not UTF-8", printable);
    return NTC_OK;
}

/** Sets *out to nullptr for "". A bundled class gets its own spelling, so that "bulk" is BULK. */
static int parse_class(const char *text, const char **out, ntc_error_t *err)
{
    size_t application_count;
    const application_t *applications = application_list_all(&application_count);
    *out = nullptr;
    if (!*text)
        return NTC_OK;
    for (size_t i = 0; i < application_count && !*out; i++)
        if ((i == 0 || applications[i].class_name != applications[i - 1].class_name) &&
            g_ascii_strcasecmp(applications[i].class_name, text) == 0)
            *out = applications[i].class_name;
    int ret = *out ? NTC_OK : class_name_check(text, err);
    if (ret == NTC_OK && !*out)
        *out = intern_name(text);
    return ret;
}

static int find_or_add_service(service_table_t *table, const char *name, const char *class_text,
                               uint64_t line, service_entry_t **out, ntc_error_t *err)
{
    const char *class_name;
    if (check_service_name(name, err) != NTC_OK || parse_class(class_text, &class_name, err) != NTC_OK)
        return NTC_EINPUT;
    service_entry_t *entry = g_hash_table_lookup(table->entry_by_name, name);
    if (!entry) {
        entry = g_memdup2(&(service_entry_t){ { intern_name(name) }, line }, sizeof(*entry));
        g_hash_table_insert(table->entry_by_name, (char *)entry->service.name, entry);
    }
    if (class_name && entry->service.class_name && entry->service.class_name != class_name)
        return ntc_fail(err, NTC_EINPUT, "%s has the class %s here, but %s in an earlier row", name,
                        class_name, entry->service.class_name);
    entry->service.class_name = class_name ?: entry->service.class_name;
    *out = entry;
    return NTC_OK;
}

static int add_domain(service_table_t *table, service_entry_t *entry, const char *text, uint64_t,
                      ntc_error_t *err)
{
    char domain[DOMAIN_NAME_SIZE];
    if (domain_name_parse(text, domain, err) != NTC_OK)
        return NTC_EINPUT;
    const service_entry_t *owner = g_hash_table_lookup(table->entry_by_domain, domain);
    if (owner && owner != entry)
        return ntc_fail(err, NTC_EINPUT, "%s is already a domain of %s (line %" PRIu64 ")", domain,
                        owner->service.name, owner->first_line);
    if (!owner)
        g_hash_table_insert(table->entry_by_domain, g_string_chunk_insert(table->domains, domain), entry);
    return NTC_OK;
}

static int add_prefix(service_table_t *table, service_entry_t *entry, const char *text, uint64_t line,
                      ntc_error_t *err)
{
    addr_range_t range;
    if (!addr_parse_range(text, &range)) {
        g_autofree char *printable = text_escape_unprintable(text);
        return ntc_fail(err, NTC_EINPUT, "'%.300s' is not an address or a prefix such as 10.0.0.0/8",
                        printable);
    }
    prefix_entry_t prefix = { addr_to_integer(&range.first), addr_to_integer(&range.last), entry, line };
    g_array_append_val(table->prefixes, prefix);
    return NTC_OK;
}

typedef int add_item_fn(service_table_t *table, service_entry_t *entry, const char *text, uint64_t line,
                        ntc_error_t *err);

/** Calls `add` for each item of a cell. */
static int add_items(service_table_t *table, service_entry_t *entry, const char *cell, uint64_t line,
                     add_item_fn *add, ntc_error_t *err)
{
    static const char separators[] = " \t\r\n,;";
    g_autofree char *items = g_strdup(cell);
    for (char *space = items;
         (space = strstr(space, "\u00a0"));) /* No-break spaces, in text pasted from a web page. */
        memset(space, ' ', strlen("\u00a0"));
    char *position = nullptr;
    for (char *item = strtok_r(items, separators, &position); item;
         item = strtok_r(nullptr, separators, &position)) {
        if (g_hash_table_size(table->entry_by_domain) + table->prefixes->len == SERVICE_TABLE_MAX_ENTRIES)
            return ntc_fail(err, NTC_ELIMIT, "more than the limit of %d domains and prefixes",
                            SERVICE_TABLE_MAX_ENTRIES);
        int ret = add(table, entry, item, line, err);
        if (ret != NTC_OK)
            return ret;
    }
    return NTC_OK;
}

static int add_row(service_table_t *table, const csv_record_t *row, const int *positions, size_t header_width,
                   ntc_error_t *err)
{
    for (size_t i = header_width; i < row->count; i++)
        if (*row->fields[i])
            return ntc_fail(err, NTC_EINPUT,
                            "the row has more columns than the header; separate list items with spaces");
    service_entry_t *entry = nullptr;
    int ret = find_or_add_service(
        table, text_unescape_csv_field(csv_record_get_field(row, positions[COLUMN_SERVICE])),
        csv_record_get_field(row, positions[COLUMN_CLASS]), row->line, &entry, err);
    if (ret == NTC_OK)
        ret = add_items(table, entry, csv_record_get_field(row, positions[COLUMN_DOMAINS]), row->line,
                        add_domain, err);
    if (ret == NTC_OK)
        ret = add_items(table, entry, csv_record_get_field(row, positions[COLUMN_PREFIXES]), row->line,
                        add_prefix, err);
    return ret;
}

static int read_rows(service_table_t *table, csv_reader_t *reader, const char *path, ntc_error_t *err)
{
    static const csv_column_t columns[COLUMN_COUNT] = {
        { "service", true }, { "class|label", true }, { "domains|domain" }, { "prefixes|prefix" }
    };
    int positions[COLUMN_COUNT];
    int ret = csv_reader_read_header(reader, columns, COLUMN_COUNT, positions, err);
    if (ret == NTC_OK && positions[COLUMN_DOMAINS] < 0 && positions[COLUMN_PREFIXES] < 0)
        return ntc_fail(err, NTC_EINPUT, "%s: the header has no column named 'domains' or 'prefixes'", path);
    size_t header_width = csv_reader_get_field_count(reader);
    for (csv_record_t row; ret == NTC_OK && (ret = csv_reader_next(reader, &row, err)) > 0;) {
        ret = row.fields[0][0] == '#' ? NTC_OK : add_row(table, &row, positions, header_width, err);
        if (ret != NTC_OK)
            ntc_error_set(err, "%s, line %" PRIu64 ": %s", path, row.line, err->text);
    }
    return ret;
}

static int compare_prefixes(const void *left, const void *right)
{
    const prefix_entry_t *a = left, *b = right;
    return (a->first > b->first) - (a->first < b->first) ?: (a->last < b->last) - (a->last > b->last);
}

/** Returns the index of the smallest prefix that contains `addr`, among prefixes[index] and its ancestors. */
static int find_enclosing_prefix(const prefix_entry_t *prefixes, int index, addr_integer_t addr)
{
    while (index != NO_PARENT && prefixes[index].last < addr)
        index = prefixes[index].parent_index;
    return index;
}

static int index_prefixes(service_table_t *table, const char *path, ntc_error_t *err)
{
    g_array_sort(table->prefixes, compare_prefixes); /* It is stable, so equal prefixes stay in line order. */
    prefix_entry_t *prefixes = (prefix_entry_t *)table->prefixes->data;
    for (int i = 0; i < (int)table->prefixes->len; i++) {
        bool is_duplicate = i > 0 && compare_prefixes(&prefixes[i - 1], &prefixes[i]) == 0;
        if (is_duplicate && prefixes[i - 1].entry != prefixes[i].entry)
            return ntc_fail(err, NTC_EINPUT,
                            "%s, line %" PRIu64 ": a prefix of %s is already one of %s (line %" PRIu64 ")",
                            path, prefixes[i].line, prefixes[i].entry->service.name,
                            prefixes[i - 1].entry->service.name, prefixes[i - 1].line);
        prefixes[i].parent_index = is_duplicate ? prefixes[i - 1].parent_index
                                                : find_enclosing_prefix(prefixes, i - 1, prefixes[i].first);
    }
    return NTC_OK;
}

int service_table_read(line_reader_t *lines, service_table_t **out, ntc_error_t *err)
{
    service_table_t *table = g_new(service_table_t, 1);
    *table =
        (service_table_t){ .entry_by_name = g_hash_table_new_full(g_str_hash, g_str_equal, nullptr, g_free),
                           .entry_by_domain = g_hash_table_new(g_str_hash, g_str_equal),
                           .domains = g_string_chunk_new(1 << 16),
                           .prefixes = g_array_new(false, false, sizeof(prefix_entry_t)) };
    const char *path = line_reader_get_path(lines);
    csv_reader_t *reader = csv_reader_from_lines(lines);
    int ret = read_rows(table, reader, path, err);
    if (ret == NTC_OK)
        ret = index_prefixes(table, path, err);
    csv_reader_close(reader);
    if (ret == NTC_OK)
        *out = table;
    else
        service_table_free(table);
    return ret;
}

static catalog_service_t get_service(const service_entry_t *entry)
{
    return entry ? entry->service : (catalog_service_t){};
}

catalog_service_t service_table_find_domain(const service_table_t *table, const char *server_name)
{
    const service_entry_t *entry = nullptr;
    for (const char *suffix = server_name; suffix && !entry; suffix = domain_name_get_parent(suffix))
        entry = g_hash_table_lookup(table->entry_by_domain, suffix);
    return get_service(entry);
}

catalog_service_t service_table_find_address(const service_table_t *table, const addr_t *addr)
{
    const prefix_entry_t *prefixes = (const prefix_entry_t *)table->prefixes->data;
    addr_integer_t value = addr_to_integer(addr);
    int low = 0; /* It ends as the number of prefixes that start at or before the address. */
    for (int high = (int)table->prefixes->len; low < high;) {
        int middle = low + (high - low) / 2;
        if (prefixes[middle].first <= value)
            low = middle + 1;
        else
            high = middle;
    }
    int index = find_enclosing_prefix(prefixes, low - 1, value);
    return get_service(index == NO_PARENT ? nullptr : prefixes[index].entry);
}

catalog_service_t service_table_find_name(const service_table_t *table, const char *name)
{
    return get_service(g_hash_table_lookup(table->entry_by_name, name));
}

size_t service_table_count_services(const service_table_t *table)
{
    return g_hash_table_size(table->entry_by_name);
}
