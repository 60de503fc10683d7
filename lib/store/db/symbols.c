#include "store/db/symbols.h"

#include "base/text.h"

enum {
    RECENT_SYMBOL_COUNT = 1021 /* A prime, because symbol addresses are aligned. */
};

struct symbol_cache {
    GHashTable *symbol_by_id, *id_by_text;
    int64_t max_loaded_id;
    struct {
        symbol_t symbol;
        int64_t id;
    } recent[RECENT_SYMBOL_COUNT]; /* Direct-mapped by address, so that most rows hash no string. */
};

/* The ids that a transaction inserted are invalid after its rollback. */
static void on_rollback(void *context)
{
    symbol_cache_t *cache = context;
    g_hash_table_remove_all(cache->symbol_by_id);
    g_hash_table_remove_all(cache->id_by_text);
    *cache = (symbol_cache_t){ cache->symbol_by_id, cache->id_by_text };
}

static symbol_cache_t *get_cache(db_t *db)
{
    if (!db->symbols) {
        db->symbols = g_new0(symbol_cache_t, 1);
        db->symbols->symbol_by_id = g_hash_table_new(nullptr, nullptr);
        db->symbols->id_by_text = g_hash_table_new(g_str_hash, g_str_equal);
        sqlite3_rollback_hook(db->handle, on_rollback, db->symbols);
    }
    return db->symbols;
}

void symbol_cache_free(symbol_cache_t *cache)
{
    if (!cache)
        return;
    g_hash_table_unref(cache->symbol_by_id);
    g_hash_table_unref(cache->id_by_text);
    g_free(cache);
}

static void load_new_symbols(db_t *db, symbol_cache_t *cache)
{
    g_autoptr(sqlite3_stmt) query = sql_prepare(
        db, "SELECT id, coalesce(text, '') FROM name WHERE id > ? ORDER BY id", "i", cache->max_loaded_id);
    while (sql_step(db, query)) {
        cache->max_loaded_id = sqlite3_column_int64(query, 0);
        char *symbol = (char *)g_intern_string((const char *)sqlite3_column_text(query, 1));
        g_hash_table_insert(cache->symbol_by_id, GSIZE_TO_POINTER(cache->max_loaded_id), symbol);
        g_hash_table_insert(cache->id_by_text, symbol, GSIZE_TO_POINTER(cache->max_loaded_id));
    }
}

symbol_t db_get_symbol(db_t *db, int64_t id)
{
    if (id == 0)
        return nullptr;
    symbol_cache_t *cache = get_cache(db);
    if (id > cache->max_loaded_id)
        load_new_symbols(db, cache);
    return g_hash_table_lookup(cache->symbol_by_id, GSIZE_TO_POINTER(id));
}

[[gnu::noinline]] static int64_t find_or_insert(db_t *db, symbol_cache_t *cache, symbol_t symbol)
{
    /* A file name may be any bytes, but SQL text is UTF-8. */
    g_autofree char *text =
        g_utf8_validate(symbol, -1, nullptr) ? g_strdup(symbol) : text_escape_unprintable(symbol);
    if (!g_hash_table_contains(cache->id_by_text, text))
        load_new_symbols(db, cache);
    if (!g_hash_table_contains(cache->id_by_text, text)) {
        sql_execute(db, "INSERT OR FAIL INTO name(text) VALUES(?)", "t", text);
        load_new_symbols(db, cache);
    }
    return (int64_t)GPOINTER_TO_SIZE(g_hash_table_lookup(cache->id_by_text, text));
}

int64_t db_intern_symbol(db_t *db, symbol_t symbol)
{
    if (!symbol)
        return 0;
    symbol_cache_t *cache = get_cache(db);
    auto recent = &cache->recent[(uintptr_t)symbol % RECENT_SYMBOL_COUNT];
    if (recent->symbol != symbol || recent->id == 0) {
        recent->id = find_or_insert(db, cache, symbol);
        recent->symbol = symbol;
    }
    return recent->id;
}
