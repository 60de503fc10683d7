#include "taxonomy/application_map.h"

#include <glib.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "io/csv_reader.h"
#include "taxonomy/application.h"

enum {
    KEY_SIZE = 80
};

typedef struct {
    application_mapping_t mapping; /* The entry owns class_name. */
    unsigned priority;             /* The lowest value has precedence. User-defined names have 0. */
} application_entry_t;

struct application_map {
    GHashTable *entries;
};

static void free_entry(gpointer entry)
{
    g_free((char *)((application_entry_t *)entry)->mapping.class_name);
    g_free(entry);
}

/** Normalizes `name`, so that "FTP-DATA" equals "ftp_data" and "ssl" equals "tls", and strips Zeek's "spicy_"
 * analyzer prefix. */
static void make_key(const char *name, size_t length, char key[KEY_SIZE])
{
    size_t prefix = g_ascii_strncasecmp(name, "spicy_", strlen("spicy_")) == 0 ? strlen("spicy_") : 0;
    length = MIN(length - prefix, KEY_SIZE - sizeof("/65535"));
    for (size_t i = 0; i < length; i++)
        key[i] = name[prefix + i] == '-' ? '_' : g_ascii_tolower(name[prefix + i]);
    key[length] = '\0';
    if (strcmp(key, "ssl") == 0 || g_str_has_prefix(key, "ssl/"))
        memcpy(key, "tls", sizeof("tls") - 1);
}

/* If `name` is already mapped, only its class changes. */
static void set_mapping(application_map_t *map, const char *name, unsigned priority, const char *class_name,
                        const char *application)
{
    char key[KEY_SIZE];
    make_key(name, strlen(name), key);
    const application_entry_t *existing = g_hash_table_lookup(map->entries, key);
    application_entry_t entry =
        existing ? *existing : (application_entry_t){ { .application = application }, priority };
    entry.mapping.class_name = g_strdup(class_name);
    g_hash_table_insert(map->entries, g_strdup(key), g_memdup2(&entry, sizeof(entry)));
}

static int read_overrides(application_map_t *map, const char *path, ntc_error_t *err)
{
    static const csv_column_t columns[] = { { "application|app|app_proto|service", true },
                                            { "label|class", true } };
    csv_reader_t *reader = nullptr;
    int positions[G_N_ELEMENTS(columns)];
    int ret = csv_reader_open(path, &reader, err);
    if (ret == NTC_OK)
        ret = csv_reader_read_header(reader, columns, G_N_ELEMENTS(columns), positions, err);
    for (csv_record_t record; ret == NTC_OK && (ret = csv_reader_next(reader, &record, err)) > 0;) {
        const char *application = csv_record_get_field(&record, positions[0]);
        const char *class_name = text_unescape_csv_field(csv_record_get_field(&record, positions[1]));
        set_mapping(map, application, 0, strcmp(class_name, "-") ? class_name : "", nullptr);
        ret = *application && *class_name
                  ? NTC_OK
                  : ntc_fail(err, NTC_EINPUT,
                             "%s, line %" PRIu64 ": a row needs an application, and a label or '-'", path,
                             record.line);
    }
    csv_reader_close(reader);
    return ret;
}

int application_map_load(const char *path, application_map_t **out, ntc_error_t *err)
{
    application_map_t *map = g_new(application_map_t, 1);
    map->entries = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, free_entry);
    size_t count;
    const application_t *applications = application_list_all(&count);
    for (size_t row = 0; row < count; row++)
        for (const char *const *name = applications[row].monitor_names; *name; name++)
            set_mapping(map, *name, row + 1, applications[row].class_name,
                        *applications[row].name ? applications[row].name : nullptr);
    int ret = path ? read_overrides(map, path, err) : NTC_OK;
    if (ret == NTC_OK)
        *out = map;
    else
        application_map_free(map);
    return ret;
}

void application_map_free(application_map_t *map)
{
    if (!map)
        return;
    g_hash_table_unref(map->entries);
    g_free(map);
}

static const application_entry_t *find_entry(const application_map_t *map, const char *name, size_t length,
                                             uint16_t port)
{
    char key[KEY_SIZE];
    make_key(name, length, key);
    const application_entry_t *any_port_entry = g_hash_table_lookup(map->entries, key);
    size_t key_length = strlen(key);
    snprintf(key + key_length, sizeof(key) - key_length, "/%u", port);
    const application_entry_t *port_entry = g_hash_table_lookup(map->entries, key);
    return port_entry ? port_entry : any_port_entry;
}

application_mapping_t application_map_find(const application_map_t *map, const char *applications,
                                           uint16_t server_port)
{
    const application_entry_t *best = nullptr;
    for (const char *name = applications; *name; name += *name == ',') {
        size_t length = strcspn(name, ",");
        const application_entry_t *entry = find_entry(map, name, length, server_port);
        if (entry && (!best || entry->priority < best->priority))
            best = entry;
        name += length;
    }
    return best ? best->mapping : (application_mapping_t){};
}
