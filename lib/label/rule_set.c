/* The index is a tree with one level for each condition. A node groups its rules by their operand for that
 * condition, and finds the groups that can match a record in a hash table of single values and an interval
 * tree of ranges. It only selects candidates: filter_matches decides. */
#include "label/rule_set.h"

#include <stdlib.h>
#include <xxhash.h>

#include "taxonomy/domain_name.h"

typedef enum {
    LEVEL_CONNECTION,
    LEVEL_DOMAIN,
    LEVEL_HOST,
    LEVEL_PORT,
    LEVEL_PROTOCOL,
    LEVEL_TIME,
    LEVEL_LEAF
} index_level_t;

enum {
    NO_RANK = UINT32_MAX
};

typedef struct {
    const rule_t *rule;
    uint32_t rank; /* 0 is the highest precedence. */
    /* While a node is built: the identity of the operand for its level, or 0 if there is none. */
    range_bound_t operand_key;
} ranked_rule_t;

typedef struct index_node index_node_t;

/** In an array that is sorted by range.first, the middle element of a slice is the root of that slice. */
typedef struct {
    range_t range;
    range_bound_t max_last; /* This and min_rank cover the element's whole slice. */
    uint32_t min_rank;
    const index_node_t *child;
} index_interval_t;

struct index_node {
    index_level_t level;
    uint32_t min_rank;
    size_t count;               /* Of `intervals`, or of `rules` in a leaf. */
    const ranked_rule_t *rules; /* By ascending rank. */
    const index_interval_t *intervals;
    GHashTable *children_by_hash; /* From the hash of a single value to a GSList of nodes; may be nullptr. */
    const index_node_t *unconditional; /* The rules without this level's condition. */
};

struct rule_set {
    GArray *rules;
    GPtrArray *nodes;
    ranked_rule_t *ranked_rules;
    const index_node_t *root; /* nullptr if there are no rules. */
};

static range_bound_t hash_domain(const char *domain)
{
    return XXH3_64bits(domain, strlen(domain));
}

/* Preserves the order of signed times. */
static range_bound_t encode_time(int64_t time_ns)
{
    return (uint64_t)time_ns ^ 1ULL << 63;
}

static range_t get_time_range(const flow_filter_t *match)
{
    return (range_t){ encode_time(match->has_since ? match->since_ns : INT64_MIN),
                      encode_time(match->has_until ? match->until_ns : INT64_MAX) };
}

static const operand_list_t *get_list(const flow_filter_t *match, index_level_t level)
{
    return level == LEVEL_DOMAIN ? match->domains : level == LEVEL_HOST ? match->hosts : match->ports;
}

static range_bound_t get_operand_key(const flow_filter_t *match, index_level_t level)
{
    switch (level) {
    case LEVEL_CONNECTION:
        return match->connection_id;
    case LEVEL_PROTOCOL:
        return match->has_proto ? match->proto + 1 : 0;
    case LEVEL_TIME:
        range_t range = get_time_range(match);
        return range.first << 64 | (uint64_t)~range.last;
    default:
        return (uintptr_t)get_list(match, level);
    }
}

static void *hash_value(range_bound_t value)
{
    return GSIZE_TO_POINTER(XXH3_64bits(&value, sizeof(value)));
}

static void add_range(index_node_t *node, GArray *intervals, range_t range, const index_node_t *child)
{
    /* A flow's time is an interval too, which a hash table cannot look up. */
    if (range.first != range.last || node->level == LEVEL_TIME) {
        g_array_append_vals(intervals, &(index_interval_t){ range, .child = child }, 1);
        return;
    }
    if (!node->children_by_hash)
        node->children_by_hash =
            g_hash_table_new_full(nullptr, nullptr, nullptr, (GDestroyNotify)g_slist_free);
    void *hash = hash_value(range.first), *children = nullptr;
    g_hash_table_steal_extended(node->children_by_hash, hash, nullptr, &children);
    g_hash_table_insert(node->children_by_hash, hash, g_slist_prepend(children, (void *)child));
}

/** Makes `child` reachable through each value of the operand that `match` has for the node's level. */
static void add_child(index_node_t *node, GArray *intervals, const flow_filter_t *match,
                      const index_node_t *child)
{
    if (node->level == LEVEL_TIME) {
        add_range(node, intervals, get_time_range(match), child);
    } else if (node->level == LEVEL_CONNECTION || node->level == LEVEL_PROTOCOL) {
        range_bound_t value = node->level == LEVEL_CONNECTION ? match->connection_id : match->proto;
        add_range(node, intervals, (range_t){ value, value }, child);
    } else {
        const operand_list_t *list = get_list(match, node->level);
        for (size_t i = 0; i < list->count; i++) {
            range_bound_t hash = list->domains ? hash_domain(list->domains[i]) : 0;
            add_range(node, intervals, list->domains ? (range_t){ hash, hash } : list->ranges[i], child);
        }
    }
}

static int compare_first_bounds(const void *left, const void *right)
{
    const index_interval_t *a = left, *b = right;
    return (a->range.first > b->range.first) - (a->range.first < b->range.first);
}

/** Sets max_last and min_rank in a slice that is not empty, and returns its root. */
static const index_interval_t *annotate_slice(index_interval_t *intervals, size_t count)
{
    index_interval_t *root = &intervals[count / 2];
    root->max_last = root->range.last;
    root->min_rank = root->child->min_rank;
    const index_interval_t *lower = count > 1 ? annotate_slice(intervals, count / 2) : root;
    const index_interval_t *upper = count > 2 ? annotate_slice(root + 1, (count - 1) / 2) : root;
    root->max_last = MAX(root->max_last, MAX(lower->max_last, upper->max_last));
    root->min_rank = MIN(root->min_rank, MIN(lower->min_rank, upper->min_rank));
    return root;
}

static int compare_operand_keys(const void *left, const void *right)
{
    const ranked_rule_t *a = left, *b = right;
    return (a->operand_key > b->operand_key) - (a->operand_key < b->operand_key)
               ?: (a->rank > b->rank) - (a->rank < b->rank);
}

static void free_node(void *data)
{
    index_node_t *node = data;
    g_clear_pointer(&node->children_by_hash, g_hash_table_unref);
    g_free((void *)node->intervals);
    g_free(node);
}

/** `rules` is not empty, and is sorted by rank. It is reordered, and the leaves point into it. */
static const index_node_t *build_node(rule_set_t *set, ranked_rule_t *rules, size_t count,
                                      index_level_t level)
{
    bool has_operand = false;
    for (size_t i = 0; i < count && level < LEVEL_LEAF; i++) {
        rules[i].operand_key = get_operand_key(&rules[i].rule->match, level);
        has_operand = has_operand || rules[i].operand_key;
    }
    if (count > 1 && level < LEVEL_LEAF && !has_operand)
        return build_node(set, rules, count, level + 1);
    index_node_t *node = g_new(index_node_t, 1);
    g_ptr_array_add(set->nodes, node);
    *node = (index_node_t){ count > 1 ? level : LEVEL_LEAF, rules[0].rank, count, rules };
    if (node->level == LEVEL_LEAF)
        return node;

    qsort(rules, count, sizeof(*rules), compare_operand_keys);
    GArray *intervals = g_array_new(false, false, sizeof(index_interval_t));
    for (size_t start = 0, end; start < count; start = end) {
        range_bound_t key = rules[start].operand_key;
        for (end = start + 1; end < count && rules[end].operand_key == key; end++)
            continue;
        const index_node_t *child = build_node(set, rules + start, end - start, level + 1);
        if (key)
            add_child(node, intervals, &rules[start].rule->match, child);
        else
            node->unconditional = child;
    }
    g_array_sort(intervals, compare_first_bounds);
    node->count = intervals->len;
    if (intervals->len > 0)
        annotate_slice((index_interval_t *)intervals->data, intervals->len);
    node->intervals = (const index_interval_t *)g_array_free(intervals, false);
    return node;
}

typedef struct {
    filter_specificity_t specificity;
    const rule_t *rule;
} sortable_rule_t;

static int compare_precedence(const void *left, const void *right)
{
    const sortable_rule_t *a = left, *b = right;
    return filter_compare_specificity(&a->specificity, &b->specificity)
               ?: (a->rule->id < b->rule->id ? 1 : -1);
}

rule_set_t *rule_set_new(GArray *rules)
{
    rule_set_t *set = g_atomic_rc_box_new(rule_set_t);
    *set = (rule_set_t){ rules, g_ptr_array_new_with_free_func(free_node) };
    if (rules->len == 0)
        return set;
    g_autofree sortable_rule_t *sorted = g_new(sortable_rule_t, rules->len);
    for (guint i = 0; i < rules->len; i++) {
        const rule_t *rule = &g_array_index(rules, rule_t, i);
        sorted[i] = (sortable_rule_t){ filter_get_specificity(&rule->match), rule };
    }
    qsort(sorted, rules->len, sizeof(*sorted), compare_precedence);
    ranked_rule_t *ranked = set->ranked_rules = g_new(ranked_rule_t, rules->len);
    for (guint rank = 0; rank < rules->len; rank++)
        ranked[rank] = (ranked_rule_t){ sorted[rank].rule, rank };
    set->root = build_node(set, ranked, rules->len, 0);
    return set;
}

rule_set_t *rule_set_ref(rule_set_t *set)
{
    return g_atomic_rc_box_acquire(set);
}

static void clear_rule_set(void *data)
{
    rule_set_t *set = data;
    g_array_unref(set->rules);
    g_ptr_array_unref(set->nodes);
    g_free(set->ranked_rules);
}

void rule_set_unref(rule_set_t *set)
{
    if (set)
        g_atomic_rc_box_release_full(set, clear_rule_set);
}

const rule_t *rule_set_list(const rule_set_t *set, size_t *count)
{
    *count = set->rules->len;
    return (const rule_t *)set->rules->data;
}

typedef struct {
    const flow_record_t *record;
    const rule_t *best_rule;
    uint32_t best_rank;
} rule_search_t;

static void search_node(const index_node_t *node, rule_search_t *search);

/** Searches the child of each interval that overlaps `probe`. */
static void search_slice(const index_interval_t *intervals, size_t count, const range_t *probe,
                         rule_search_t *search)
{
    for (; count > 0; count /= 2) {
        const index_interval_t *root = &intervals[count / 2];
        if (root->max_last < probe->first || root->min_rank >= search->best_rank)
            return;
        if (root->range.first > probe->last)
            continue;
        search_slice(root + 1, (count - 1) / 2, probe, search);
        if (root->range.last >= probe->first)
            search_node(root->child, search);
    }
}

static void search_value(const index_node_t *node, range_bound_t value, rule_search_t *search)
{
    if (node->children_by_hash)
        for (const GSList *child = g_hash_table_lookup(node->children_by_hash, hash_value(value)); child;
             child = child->next)
            search_node(child->data, search);
    search_slice(node->intervals, node->count, &(range_t){ value, value }, search);
}

static void search_node(const index_node_t *node, rule_search_t *search)
{
    if (!node || node->min_rank >= search->best_rank)
        return;
    const flow_t *flow = &search->record->flow;
    switch (node->level) {
    case LEVEL_CONNECTION:
        search_value(node, record_get_connection_id(search->record), search);
        break;
    case LEVEL_DOMAIN:
        for (const char *suffix = flow->server_name; suffix; suffix = domain_name_get_parent(suffix))
            search_value(node, hash_domain(suffix), search);
        break;
    case LEVEL_HOST:
    case LEVEL_PORT:
        for (int side = SIDE_COUNT - 1; side >= 0; side--)
            search_value(node,
                         node->level == LEVEL_HOST ? addr_to_integer(&flow->addr[side]) : flow->port[side],
                         search);
        break;
    case LEVEL_PROTOCOL:
        search_value(node, flow->proto, search);
        break;
    case LEVEL_TIME:
        search_slice(node->intervals, node->count,
                     &(range_t){ encode_time(flow->first_ns), encode_time(flow->last_ns) }, search);
        break;
    case LEVEL_LEAF:
        for (size_t i = 0; i < node->count && node->rules[i].rank < search->best_rank; i++)
            if (filter_matches(&node->rules[i].rule->match, search->record))
                *search = (rule_search_t){ search->record, node->rules[i].rule, node->rules[i].rank };
        break;
    }
    search_node(node->unconditional, search);
}

const rule_t *rule_set_find(const rule_set_t *set, const flow_record_t *record)
{
    rule_search_t search = { record, nullptr, NO_RANK };
    search_node(set->root, &search);
    return search.best_rule;
}

void rule_set_apply(const rule_set_t *set, flow_record_t *record)
{
    const rule_t *rule = rule_set_find(set, record);
    if (rule)
        record_apply_rule(record, rule->class_name);
    else
        record_remove_rule(record);
}
