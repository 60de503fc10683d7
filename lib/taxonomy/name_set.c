#include "taxonomy/name_set.h"

#include <glib.h>

struct name_set {
    GPtrArray *names;
    GHashTable *indexes; /* Maps each added name, and its folded form, to its index + 1. */
};

name_set_t *name_set_new(void)
{
    name_set_t *set = g_new(name_set_t, 1);
    set->names = g_ptr_array_new_with_free_func(g_free);
    set->indexes = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, nullptr);
    return set;
}

void name_set_free(name_set_t *set)
{
    if (!set)
        return;
    g_ptr_array_unref(set->names);
    g_hash_table_unref(set->indexes);
    g_free(set);
}

char *name_fold_case(const char *name)
{
    if (g_str_is_ascii(name))
        return g_ascii_strdown(name, -1);
    if (!g_utf8_validate(name, -1, nullptr))
        return nullptr;
    g_autofree char *normal = g_utf8_normalize(name, -1, G_NORMALIZE_NFKC);
    return g_utf8_casefold(normal, -1);
}

int name_set_add(name_set_t *set, const char *name, ntc_error_t *err)
{
    gpointer index_plus_one = g_hash_table_lookup(set->indexes, name);
    if (index_plus_one)
        return GPOINTER_TO_INT(index_plus_one) - 1;

    char *folded = name_fold_case(name);
    if (!folded)
        return ntc_fail(err, NTC_EINPUT, "'%.80s' is not UTF-8 text; save the file as UTF-8", name);
    index_plus_one = g_hash_table_lookup(set->indexes, folded);
    if (!index_plus_one) {
        g_ptr_array_add(set->names, g_utf8_normalize(name, -1, G_NORMALIZE_NFC));
        index_plus_one = GINT_TO_POINTER(set->names->len);
    }
    g_hash_table_insert(set->indexes, folded, index_plus_one);
    g_hash_table_insert(set->indexes, g_strdup(name), index_plus_one);
    return GPOINTER_TO_INT(index_plus_one) - 1;
}

uint32_t name_set_get_count(const name_set_t *set)
{
    return set->names->len;
}

const char *name_set_get(const name_set_t *set, uint32_t index)
{
    return set->names->pdata[index];
}
