#include "learn/retrain/application_renames.h"

#include <inttypes.h>

enum {
    MIN_SERVERS = 3,
    /* The application must have at least 1 / LABEL_FRACTION_DIVISOR of the label's servers; fewer are likely
     * to be errors of the model. */
    LABEL_FRACTION_DIVISOR = 4,
};

typedef struct {
    application_key_t key;
    bool is_orphaned;
    size_t server_count, top_server_count;
    const site_flow_t *top_flow; /* Has the label with the most servers, top_server_count. */
} application_counts_t;

struct application_renames {
    GTree *counts_by_name;     /* Formatted key -> application_counts_t. */
    GHashTable *seen_servers;  /* "set\nserver" */
    GHashTable *server_counts; /* Set name -> distinct servers. */
};

static int compare_text(const void *a, const void *b, void *)
{
    return strcmp(a, b);
}

application_renames_t *application_renames_new(void)
{
    application_renames_t renames = { g_tree_new_full(compare_text, nullptr, g_free, g_free),
                                      g_hash_table_new_full(g_str_hash, g_str_equal, g_free, nullptr),
                                      g_hash_table_new_full(g_str_hash, g_str_equal, g_free, nullptr) };
    return g_memdup2(&renames, sizeof(renames));
}

void application_renames_free(application_renames_t *renames)
{
    if (!renames)
        return;
    g_tree_unref(renames->counts_by_name);
    g_hash_table_unref(renames->seen_servers);
    g_hash_table_unref(renames->server_counts);
    g_free(renames);
}

static char *format_key(application_key_t key)
{
    return key.name ? g_strdup(key.name)
                    : g_strdup_printf("%s on %s port %u", key.class_name ?: "unknown traffic",
                                      key.port_key % 2 ? "UDP" : "TCP", key.port_key / 2);
}

/* Adds the server of `flow` to the set for `application` and `label`, either of which may be "", and returns
 * the size of that set. */
static size_t add_server(application_renames_t *renames, const char *application, const char *label,
                         const site_flow_t *flow)
{
    char *set_name = g_strjoin("\n", application, label, nullptr);
    char *entry = flow->service ? g_strjoin("\n", set_name, flow->service, nullptr)
                                : g_strdup_printf("%s\n%" PRIx64, set_name, flow->endpoint_hash);
    size_t count = GPOINTER_TO_SIZE(g_hash_table_lookup(renames->server_counts, set_name)) +
                   g_hash_table_add(renames->seen_servers, entry);
    g_hash_table_replace(renames->server_counts, set_name, GSIZE_TO_POINTER(count));
    return count;
}

void application_renames_add_flow(application_renames_t *renames, application_key_t key,
                                  const site_flow_t *flow, bool is_orphaned)
{
    g_autofree char *name = format_key(key);
    application_counts_t *counts = g_tree_lookup(renames->counts_by_name, name);
    if (!counts) {
        counts = g_memdup2(&(application_counts_t){ key, is_orphaned }, sizeof(*counts));
        g_tree_insert(renames->counts_by_name, g_strdup(name), counts);
    }
    counts->server_count = add_server(renames, name, "", flow);
    if (!flow->label)
        return;
    add_server(renames, "", flow->label, flow);
    size_t count = flow->is_server_label && !is_orphaned ? 0 : add_server(renames, name, flow->label, flow);
    if (count > counts->top_server_count) {
        counts->top_server_count = count;
        counts->top_flow = flow;
    }
}

static const site_flow_t *get_renaming_flow(const application_renames_t *renames,
                                            const application_counts_t *counts)
{
    if (!counts || !counts->top_flow || !counts->key.class_name ||
        counts->top_flow->label == counts->key.class_name)
        return nullptr;
    g_autofree char *set_name = g_strjoin("\n", "", counts->top_flow->label, nullptr);
    size_t count = counts->top_server_count,
           label_server_count = GPOINTER_TO_SIZE(g_hash_table_lookup(renames->server_counts, set_name));
    bool is_renamed = (count >= MIN_SERVERS || counts->is_orphaned) && 2 * count > counts->server_count &&
                      LABEL_FRACTION_DIVISOR * count >= label_server_count;
    return is_renamed ? counts->top_flow : nullptr;
}

const site_flow_t *application_renames_find(const application_renames_t *renames, application_key_t key)
{
    g_autofree char *name = format_key(key);
    return get_renaming_flow(renames, g_tree_lookup(renames->counts_by_name, name));
}

json_t *application_renames_to_json(const application_renames_t *renames, GHashTable *excluded_classes)
{
    json_t *entries = json_array();
    for (GTreeNode *node = g_tree_node_first(renames->counts_by_name); node; node = g_tree_node_next(node)) {
        const application_counts_t *counts = g_tree_node_value(node);
        const site_flow_t *flow = get_renaming_flow(renames, counts);
        if (flow && !g_hash_table_contains(excluded_classes, flow->label))
            json_array_append_new(entries, json_pack("{ssssss}", "application", g_tree_node_key(node), "was",
                                                     counts->key.class_name, "now", flow->label));
    }
    return entries;
}
