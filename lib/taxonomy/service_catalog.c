#include "taxonomy/service_catalog.h"

#include <glib.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <xxhash.h>

#include "taxonomy/domain_name.h"

static const char bundled_services[] = {
#embed "../../etc/services.csv" suffix(, 0)
};

enum {
    DOMAIN_CACHE_SIZE = 4096,
    OFFSET_BITS = 8
};

struct service_catalog {
    service_table_t *bundled;
    GRWLock site_lock;
    service_table_t *_Atomic site; /* Atomic, so that a lookup takes no lock while it is nullptr. */

    /* Results of libpsl, which takes ten times as long as a catalog lookup. An entry is a name's hash, with
     * the offset of the registrable domain in its low OFFSET_BITS. */
    uint64_t hash_seed;
    _Atomic uint64_t domain_cache[DOMAIN_CACHE_SIZE];
};

int service_catalog_read_site_table(const char *path, service_table_t **out, ntc_error_t *err)
{
    *out = nullptr;
    if (!*path)
        return NTC_OK;
    line_reader_t *lines = nullptr;
    int ret = line_reader_open(path, &lines, err);
    if (ret == NTC_OK)
        ret = service_table_read(lines, out, err);
    if (ret != NTC_OK)
        ntc_error_set(err, "catalog.file: %s", err->text);
    return ret;
}

int service_catalog_new(const char *site_path, service_catalog_t **out, ntc_error_t *err)
{
    service_catalog_t *catalog = g_new0(service_catalog_t, 1);
    arc4random_buf(&catalog->hash_seed, sizeof(catalog->hash_seed));
    g_rw_lock_init(&catalog->site_lock);
    service_table_t *site = nullptr;
    int ret = service_table_read(line_reader_from_text("etc/services.csv", bundled_services),
                                 &catalog->bundled, err);
    if (ret == NTC_OK)
        ret = service_catalog_read_site_table(site_path, &site, err);
    catalog->site = site;
    if (ret == NTC_OK)
        *out = catalog;
    else
        service_catalog_free(catalog);
    return ret;
}

void service_catalog_free(service_catalog_t *catalog)
{
    if (!catalog)
        return;
    service_table_free(catalog->bundled);
    service_table_free(catalog->site);
    g_rw_lock_clear(&catalog->site_lock);
    g_free(catalog);
}

void service_catalog_set_site_table(service_catalog_t *catalog, service_table_t *table)
{
    g_rw_lock_writer_lock(&catalog->site_lock);
    service_table_t *previous = atomic_exchange(&catalog->site, table);
    g_rw_lock_writer_unlock(&catalog->site_lock);
    service_table_free(previous);
}

/** Exactly one member is set. */
typedef struct {
    const char *server_name, *name;
    const addr_t *addr;
} service_key_t;

static catalog_service_t find_in_table(const service_table_t *table, service_key_t key)
{
    return key.server_name ? service_table_find_domain(table, key.server_name)
           : key.addr      ? service_table_find_address(table, key.addr)
                           : service_table_find_name(table, key.name);
}

static catalog_service_t find_in_both_tables(const service_table_t *site, const service_table_t *bundled,
                                             service_key_t key)
{
    catalog_service_t service = find_in_table(site, key);
    if (service.name) {
        service.class_name = service.class_name ?: service_table_find_name(bundled, service.name).class_name;
        return service;
    }
    service = find_in_table(bundled, key);
    if (service.name)
        service.class_name = service_table_find_name(site, service.name).class_name ?: service.class_name;
    return service;
}

static catalog_service_t find_service(service_catalog_t *catalog, service_key_t key)
{
    if (!atomic_load_explicit(&catalog->site, memory_order_relaxed))
        return find_in_table(catalog->bundled, key);
    g_rw_lock_reader_lock(&catalog->site_lock);
    const service_table_t *site = catalog->site;
    catalog_service_t service =
        site ? find_in_both_tables(site, catalog->bundled, key) : find_in_table(catalog->bundled, key);
    g_rw_lock_reader_unlock(&catalog->site_lock);
    return service;
}

catalog_service_t service_catalog_find_domain(service_catalog_t *catalog, const char *server_name)
{
    return find_service(catalog, (service_key_t){ .server_name = server_name });
}

catalog_service_t service_catalog_find_address(service_catalog_t *catalog, const addr_t *addr)
{
    return find_service(catalog, (service_key_t){ .addr = addr });
}

catalog_service_t service_catalog_find_name(service_catalog_t *catalog, const char *name)
{
    return find_service(catalog, (service_key_t){ .name = name });
}

const char *service_catalog_get_registrable_domain(service_catalog_t *catalog, const char *server_name)
{
    size_t length = strlen(server_name);
    uint64_t hash = XXH3_64bits_withSeed(server_name, length, catalog->hash_seed);
    _Atomic uint64_t *entry = &catalog->domain_cache[hash % DOMAIN_CACHE_SIZE];
    uint64_t tag = hash >> OFFSET_BITS << OFFSET_BITS;
    uint64_t offset = atomic_load_explicit(entry, memory_order_relaxed) ^ tag;
    if (offset < MIN(length, 1 << OFFSET_BITS))
        return server_name + offset;
    const char *domain = domain_name_get_registrable(server_name);
    if (domain && domain - server_name < 1 << OFFSET_BITS)
        atomic_store_explicit(entry, tag | (uint64_t)(domain - server_name), memory_order_relaxed);
    return domain;
}
