#include "record/operand_list.h"

#include <glib.h>
#include <stdlib.h>

#include "base/parse.h"
#include "base/text.h"
#include "taxonomy/domain_name.h"

typedef enum {
    LIST_HOSTS,
    LIST_PORTS,
    LIST_DOMAINS,
    LIST_TYPE_COUNT
} list_type_t;

static GHashTable *interned_lists[LIST_TYPE_COUNT]; /* By canonical text. */
G_LOCK_DEFINE_STATIC(interned_lists);

static bool parse_host_range(const char *first, const char *last, range_t *out)
{
    addr_range_t range;
    if (last ? !addr_parse(first, &range.first) || !addr_parse(last, &range.last) ||
                   addr_is_v4(&range.first) != addr_is_v4(&range.last)
             : !addr_parse_range(first, &range))
        return false;
    *out = (range_t){ addr_to_integer(&range.first), addr_to_integer(&range.last) };
    return true;
}

static bool parse_port_range(const char *first, const char *last, range_t *out)
{
    int64_t first_port, last_port;
    ntc_error_t err;
    if (parse_integer(first, 0, UINT16_MAX, &first_port, &err) != NTC_OK ||
        parse_integer(last ?: first, 0, UINT16_MAX, &last_port, &err) != NTC_OK)
        return false;
    *out = (range_t){ first_port, last_port };
    return true;
}

static int parse_range(list_type_t type, const char *item, range_t *out, ntc_error_t *err)
{
    g_autofree char *first = g_strdup(item);
    char *last = strchr(first, '-');
    if (last) {
        *last++ = '\0';
        g_strstrip(last);
    }
    bool is_valid = (type == LIST_HOSTS ? parse_host_range : parse_port_range)(g_strstrip(first), last, out);
    if (is_valid && out->first <= out->last)
        return NTC_OK;
    g_autofree char *printable = text_escape_unprintable(item);
    if (is_valid)
        return ntc_fail(err, NTC_EINPUT, "the range '%s' ends before it starts", printable);
    return ntc_fail(err, NTC_EINPUT, "'%.300s' is not %s", printable,
                    type == LIST_HOSTS
                        ? "an address or a prefix such as 10.0.0.0/8, or a range such as 10.0.0.5-10.0.0.9"
                        : "a port from 0 to 65535, or a range such as 6000-6010");
}

static void append_bound(GString *text, list_type_t type, range_bound_t bound)
{
    char buffer[ADDR_TEXT_SIZE];
    addr_t addr = addr_from_integer(bound);
    if (type == LIST_HOSTS)
        addr_format(&addr, buffer);
    else
        g_snprintf(buffer, sizeof(buffer), "%u", (unsigned)bound);
    g_string_append(text, buffer);
}

static void append_range(GString *text, list_type_t type, range_t range)
{
    append_bound(text, type, range.first);
    range_bound_t mask = range.first ^ range.last;
    if (mask == 0)
        return;
    if (type == LIST_HOSTS && (mask & (mask + 1)) == 0 && (range.first & mask) == 0) {
        addr_t first = addr_from_integer(range.first);
        int host_bits = __builtin_popcountll((uint64_t)mask) + __builtin_popcountll((uint64_t)(mask >> 64));
        g_string_append_printf(text, "/%d", (addr_is_v4(&first) ? 32 : 128) - host_bits);
    } else {
        append_bound(g_string_append_c(text, '-'), type, range.last);
    }
}

static int compare_ranges(const void *left, const void *right)
{
    const range_t *a = left, *b = right;
    return (a->first > b->first) - (a->first < b->first);
}

static int parse_ranges(list_type_t type, char **items, size_t item_count, operand_list_t *list,
                        ntc_error_t *err)
{
    range_t *ranges = list->ranges = g_new(range_t, item_count);
    for (size_t i = 0; i < item_count; i++)
        if (parse_range(type, items[i], &ranges[i], err) != NTC_OK)
            return NTC_EINPUT;
    qsort(ranges, item_count, sizeof(*ranges), compare_ranges);
    for (size_t i = 0; i < item_count; i++) {
        if (list->count > 0 && ranges[i].first <= ranges[list->count - 1].last)
            ranges[list->count - 1].last = MAX(ranges[list->count - 1].last, ranges[i].last);
        else
            ranges[list->count++] = ranges[i];
    }
    GString *text = g_string_new(nullptr);
    for (size_t i = 0; i < list->count; i++)
        append_range(g_string_append(text, i ? "," : ""), type, ranges[i]);
    list->text = g_string_free(text, false);
    return NTC_OK;
}

static int compare_domains(const void *left, const void *right)
{
    return strcmp(*(char *const *)left, *(char *const *)right);
}

static int parse_domains(char **items, size_t item_count, operand_list_t *list, ntc_error_t *err)
{
    list->domains = g_new0(char *, item_count + 1);
    for (size_t i = 0; i < item_count; i++) {
        char domain[DOMAIN_NAME_SIZE];
        if (domain_name_parse(g_strstrip(items[i]), domain, err) != NTC_OK)
            return NTC_EINPUT;
        if (!g_strv_contains((const char *const *)list->domains, domain))
            list->domains[list->count++] = g_strdup(domain);
    }
    qsort(list->domains, list->count, sizeof(char *), compare_domains);
    list->text = g_strjoinv(",", list->domains);
    return NTC_OK;
}

/** Returns the interned list with that text. If there is none, interns and returns `new_list`, which may be
 * nullptr. */
static operand_list_t *intern_list(list_type_t type, const char *text, operand_list_t *new_list)
{
    G_LOCK(interned_lists);
    if (!interned_lists[type])
        interned_lists[type] = g_hash_table_new(g_str_hash, g_str_equal);
    operand_list_t *list = g_hash_table_lookup(interned_lists[type], text);
    if (!list && new_list)
        g_hash_table_insert(interned_lists[type], new_list->text, new_list);
    G_UNLOCK(interned_lists);
    return list ?: new_list;
}

static int parse_list(list_type_t type, const char *text, const operand_list_t **out, ntc_error_t *err)
{
    if ((*out = intern_list(type, text, nullptr)))
        return NTC_OK;
    g_auto(GStrv) items = g_strsplit(text, ",", OPERAND_LIST_MAX_ITEMS + 1);
    size_t item_count = g_strv_length(items);
    if (item_count == 0)
        return ntc_fail(err, NTC_EINPUT, "the value is empty");
    if (item_count > OPERAND_LIST_MAX_ITEMS)
        return ntc_fail(err, NTC_ELIMIT, "a list may have at most %d items", OPERAND_LIST_MAX_ITEMS);

    operand_list_t *list = g_new0(operand_list_t, 1);
    int ret = type == LIST_DOMAINS ? parse_domains(items, item_count, list, err)
                                   : parse_ranges(type, items, item_count, list, err);
    if (ret == NTC_OK)
        *out = intern_list(type, list->text, list);
    if (*out != list) {
        g_free(list->text);
        g_free(list->ranges);
        g_strfreev(list->domains);
        g_free(list);
    }
    return ret;
}

int operand_list_parse_hosts(const char *text, const operand_list_t **out, ntc_error_t *err)
{
    return parse_list(LIST_HOSTS, text, out, err);
}

int operand_list_parse_ports(const char *text, const operand_list_t **out, ntc_error_t *err)
{
    return parse_list(LIST_PORTS, text, out, err);
}

int operand_list_parse_domains(const char *text, const operand_list_t **out, ntc_error_t *err)
{
    return parse_list(LIST_DOMAINS, text, out, err);
}

bool operand_list_contains(const operand_list_t *list, range_bound_t value)
{
    for (size_t low = 0, high = list->count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (value < list->ranges[middle].first)
            high = middle;
        else if (value > list->ranges[middle].last)
            low = middle + 1;
        else
            return true;
    }
    return false;
}

bool operand_list_contains_name(const operand_list_t *list, const char *name)
{
    for (; name; name = domain_name_get_parent(name))
        if (bsearch(&name, list->domains, list->count, sizeof(char *), compare_domains))
            return true;
    return false;
}
