#include "learn/evaluation/promotion_gate.h"

#include <math.h>

/* A group has regressed if its net loss exceeds max_loss_fraction of its flows and is significant by
 * McNemar's test with min_z_score. A site has hundreds of services, so the limits for GATE_SERVICE are wider:
 * otherwise sampling noise would reject most candidates. */
static const struct {
    const char *key, *description;
    double max_loss_fraction, min_z_score;
    size_t min_majority_loss; /* Losing half of a group is a regression from this many flows. */
} kinds[GATE_KIND_COUNT] = {
    [GATE_LABELLED_CLASS] = { "labelled", "recent flows labelled", 0.02, 2, 2 },
    [GATE_OVERRIDE_CLASS] = { "taught", "replay rows of the taught class", 0.02, 2, 2 },
    [GATE_OTHER_CLASS] = { "other", "unlabelled flows of the class", 0.02, 2, 3 },
    [GATE_OTHER_SERVICE] = { "other_service", "unlabelled flows of the service", 0.02, 2, 3 },
    [GATE_BASE_REPLAY] = { "base", "replay rows of the base", 0.03, 2, 3 },
    [GATE_SERVICE] = { "service", "recent flows of the service", 0.05, 3, 5 },
};

struct promotion_gate {
    GTree *counts_by_name[GATE_KIND_COUNT]; /* Group name -> gate_counts_t. */
};

static int compare_names(const void *a, const void *b, void *)
{
    return strcmp(a, b);
}

promotion_gate_t *promotion_gate_new(void)
{
    promotion_gate_t *gate = g_new(promotion_gate_t, 1);
    for (gate_kind_t kind = 0; kind < GATE_KIND_COUNT; kind++)
        gate->counts_by_name[kind] = g_tree_new_full(compare_names, nullptr, g_free, g_free);
    return gate;
}

void promotion_gate_free(promotion_gate_t *gate)
{
    for (gate_kind_t kind = 0; kind < GATE_KIND_COUNT; kind++)
        g_tree_unref(gate->counts_by_name[kind]);
    g_free(gate);
}

static int score_prediction(const char *expected, const char *predicted_class)
{
    return g_strcmp0(expected, predicted_class) == 0 ? 1 : predicted_class ? -1 : 0;
}

void promotion_gate_add(promotion_gate_t *gate, gate_kind_t kind, const char *name,
                        gate_predictions_t predictions)
{
    gate_counts_t *counts = g_tree_lookup(gate->counts_by_name[kind], name);
    if (!counts) {
        counts = g_new0(gate_counts_t, 1);
        g_tree_insert(gate->counts_by_name[kind], g_strdup(name), counts);
    }
    int active_score = score_prediction(predictions.expected, predictions.active),
        candidate_score = score_prediction(predictions.expected, predictions.candidate);
    counts->count++;
    counts->active_correct_count += active_score > 0;
    counts->candidate_correct_count += candidate_score > 0;
    counts->better_count += candidate_score > active_score;
    counts->worse_count += candidate_score < active_score;
}

/* Declares the loop variable `node`. */
#define FOR_EACH_NODE(gate, kind)                                                 \
    for (GTreeNode *node = g_tree_node_first((gate)->counts_by_name[kind]); node; \
         node = g_tree_node_next(node))

gate_counts_t promotion_gate_get_total(const promotion_gate_t *gate, gate_kind_t kind)
{
    gate_counts_t total = {};
    FOR_EACH_NODE(gate, kind)
    {
        const gate_counts_t *counts = g_tree_node_value(node);
        total.count += counts->count;
        total.active_correct_count += counts->active_correct_count;
        total.candidate_correct_count += counts->candidate_correct_count;
        total.better_count += counts->better_count;
        total.worse_count += counts->worse_count;
    }
    return total;
}

/* Returns the net number of flows with a worse prediction if that is a regression, otherwise 0. */
static size_t compute_regression(const gate_counts_t *counts, gate_kind_t kind)
{
    size_t loss = counts->worse_count - MIN(counts->worse_count, counts->better_count);
    bool is_significant =
        (double)loss > kinds[kind].max_loss_fraction * (double)counts->count &&
        (double)loss >= kinds[kind].min_z_score * sqrt((double)(counts->worse_count + counts->better_count));
    return is_significant || (loss >= kinds[kind].min_majority_loss && 2 * loss >= counts->count) ? loss : 0;
}

static char *find_regression(const promotion_gate_t *gate, gate_kind_t first_kind, gate_kind_t end_kind)
{
    char *description = nullptr;
    size_t max_regression = 0;
    for (gate_kind_t kind = first_kind; kind < end_kind; kind++) {
        FOR_EACH_NODE(gate, kind)
        {
            const gate_counts_t *counts = g_tree_node_value(node);
            if (compute_regression(counts, kind) <= max_regression)
                continue;
            max_regression = compute_regression(counts, kind);
            g_free(description);
            description = g_strdup_printf(
                "its prediction is worse than the active model's for %zu of %zu %s %s", counts->worse_count,
                counts->count, kinds[kind].description, (const char *)g_tree_node_key(node));
        }
    }
    return description;
}

char *promotion_gate_find_regression(const promotion_gate_t *gate)
{
    return find_regression(gate, 0, GATE_KIND_COUNT);
}

char *promotion_gate_remove_if_regressed(promotion_gate_t *gate, gate_kind_t kind)
{
    char *description = find_regression(gate, kind, kind + 1);
    if (description)
        g_tree_remove_all(gate->counts_by_name[kind]);
    return description;
}

json_t *promotion_gate_to_json(const promotion_gate_t *gate)
{
    json_t *groups = json_array();
    for (gate_kind_t kind = 0; kind < GATE_KIND_COUNT; kind++) {
        FOR_EACH_NODE(gate, kind)
        {
            const gate_counts_t *counts = g_tree_node_value(node);
            bool has_regressed = compute_regression(counts, kind) > 0;
            if (has_regressed || kind <= GATE_OTHER_CLASS)
                json_array_append_new(
                    groups,
                    json_pack("{sssssIsIsIsb}", "kind", kinds[kind].key, "name", g_tree_node_key(node),
                              "flows", (json_int_t)counts->count, "active_correct",
                              (json_int_t)counts->active_correct_count, "candidate_correct",
                              (json_int_t)counts->candidate_correct_count, "harmed", has_regressed));
        }
    }
    return groups;
}
