#include "model/ensemble.h"

#include <math.h>

enum {
    MAX_TREES = 1 << 16
};

bool ensemble_name_is_valid(const char *name)
{
    return *name && strlen(name) <= MODEL_MAX_NAME && g_utf8_validate(name, -1, nullptr);
}

static bool is_fraction(float value)
{
    return value >= 0 && value <= 1;
}

static int check_classes(const Ntc__Ensemble *message, ntc_error_t *err)
{
    if (message->n_classes == 0 || message->n_classes > MODEL_MAX_CLASSES)
        return ntc_fail(err, NTC_EINPUT, "invalid class count %zu", message->n_classes);
    for (size_t c = 0; c < message->n_classes; c++) {
        if (!ensemble_name_is_valid(message->classes[c]->name))
            return ntc_fail(err, NTC_EINPUT, "class %zu has an invalid name", c + 1);
        for (size_t previous = 0; previous < c; previous++)
            if (strcmp(message->classes[previous]->name, message->classes[c]->name) == 0)
                return ntc_fail(err, NTC_EINPUT, "duplicate class %s", message->classes[c]->name);
    }
    return NTC_OK;
}

static int compile_subclasses(ensemble_t *ensemble, ntc_error_t *err)
{
    const Ntc__Ensemble *message = ensemble->message;
    class_hierarchy_t *hierarchy = &ensemble->hierarchy;
    if (message->n_subclasses > MODEL_MAX_CLASSES || !is_fraction(message->application_threshold))
        return ntc_fail(err, NTC_EINPUT, "invalid subclass count or application threshold");
    for (size_t c = 0; c < message->n_classes && message->n_subclasses == 0; c++)
        hierarchy_append_subclass(hierarchy, c);
    for (size_t s = 0; s < message->n_subclasses; s++) {
        const Ntc__EnsembleSubclass *subclass = message->subclasses[s];
        size_t class_index = subclass->class_index;
        if (class_index >= message->n_classes || class_index > hierarchy->class_count ||
            class_index + 1 < hierarchy->class_count ||
            (*subclass->application && !ensemble_name_is_valid(subclass->application)))
            return ntc_fail(err, NTC_EINPUT, "subclass %zu has an invalid class index or name", s + 1);
        hierarchy_append_subclass(hierarchy, class_index);
        ensemble->applications[s] = g_intern_string(
            *subclass->application ? subclass->application : message->classes[class_index]->name);
    }
    if (hierarchy->class_count != message->n_classes)
        return ntc_fail(err, NTC_EINPUT, "class %u has no subclass", hierarchy->class_count + 1);
    return NTC_OK;
}

static bool is_valid_target_encoding(const Ntc__TargetEncoding *encoding, size_t class_count)
{
    for (size_t k = 1; k < encoding->n_keys; k++)
        if (encoding->keys[k - 1] >= encoding->keys[k])
            return false;
    return encoding->frequencies.len == encoding->n_keys * (class_count + 1);
}

static int check_features(ensemble_t *ensemble, ntc_error_t *err)
{
    const Ntc__Ensemble *message = ensemble->message;
    if (message->n_features == 0 || message->n_features > MODEL_MAX_FEATURES)
        return ntc_fail(err, NTC_EINPUT, "invalid feature count %zu", message->n_features);
    for (size_t f = 0; f < message->n_features; f++) {
        const Ntc__EnsembleFeature *feature = message->features[f];
        if (!ensemble_name_is_valid(feature->name) || feature->kind > FEATURE_CATEGORICAL ||
            (*feature->denominator &&
             (!ensemble_name_is_valid(feature->numerator) || !ensemble_name_is_valid(feature->denominator))))
            return ntc_fail(err, NTC_EINPUT, "feature %zu has an invalid name or kind", f + 1);
        if (feature->target_encoding &&
            !is_valid_target_encoding(feature->target_encoding, message->n_classes))
            return ntc_fail(err, NTC_EINPUT, "the target encoding of feature %s is malformed", feature->name);
        if (feature->target_encoding)
            ensemble->encoded_features[ensemble->encoded_count++] = f;
        ensemble->input_count += feature->target_encoding ? get_encoded_input_count(message->n_classes) : 1;
    }
    if (ensemble->input_count > ENSEMBLE_MAX_INPUTS)
        return ntc_fail(err, NTC_EINPUT, "more than %d tree inputs", ENSEMBLE_MAX_INPUTS);
    ensemble->encoding_tables = g_new(encoding_table_t, ensemble->encoded_count);
    for (size_t s = 0; s < ensemble->encoded_count; s++)
        encoding_table_init(&ensemble->encoding_tables[s],
                            message->features[ensemble->encoded_features[s]]->target_encoding,
                            message->n_classes);
    return NTC_OK;
}

static bool is_valid_calibration(const Ntc__Calibration *curve)
{
    if (!curve || curve->n_vote_fraction == 0 || curve->n_vote_fraction != curve->n_confidence)
        return false;
    for (size_t i = 0; i < curve->n_vote_fraction; i++)
        if (!is_fraction(curve->vote_fraction[i]) || !is_fraction(curve->confidence[i]) ||
            (i > 0 && curve->vote_fraction[i] <= curve->vote_fraction[i - 1]))
            return false;
    return is_fraction(curve->reject_threshold);
}

/* Sets first_children[n] to the index of the first child of each split, in the tree's breadth-first order.
 * Verifies that every child follows its parent and is within the tree, so every traversal ends at a leaf. */
static bool check_tree(const ensemble_t *ensemble, const Ntc__EnsembleTree *tree, uint32_t *first_children)
{
    size_t next_child = 1;
    for (size_t n = 0; n < tree->n_targets; n++) {
        int32_t target = tree->targets[n];
        float value = tree->values[n];
        if (n >= next_child || (target >= 0 ? (size_t)target >= ensemble->input_count || !isfinite(value)
                                            : (uint32_t)-(target + 1) >= ensemble->hierarchy.subclass_count ||
                                                  !is_fraction(value)))
            return false;
        first_children[n] = next_child;
        next_child += target >= 0 ? 2 : 0;
    }
    return next_child == tree->n_targets;
}

/* Stores the pairs of siblings in depth-first order, so that a path crosses few cache lines. */
static bool compile_tree(const ensemble_t *ensemble, const Ntc__EnsembleTree *tree, ensemble_node_t *nodes)
{
    typedef struct {
        uint32_t source, destination;
    } pending_node_t;
    g_autofree uint32_t *first_children = g_new(uint32_t, tree->n_targets);
    if (!check_tree(ensemble, tree, first_children))
        return false;
    g_autofree pending_node_t *stack = g_new(pending_node_t, tree->n_targets);
    stack[0] = (pending_node_t){};
    for (uint32_t depth = 1, node_count = 1; depth > 0;) {
        pending_node_t node = stack[--depth];
        int32_t target = tree->targets[node.source];
        float value = tree->values[node.source];
        if (target < 0) {
            nodes[node.destination] = node_make_leaf(-(target + 1), lrintf(value * MAX_VOTE_WEIGHT));
            continue;
        }
        nodes[node.destination] = node_make_split(target, value, node_count - node.destination);
        stack[depth++] = (pending_node_t){ first_children[node.source] + 1, node_count + 1 };
        stack[depth++] = (pending_node_t){ first_children[node.source], node_count };
        node_count += 2;
    }
    return true;
}

static int compile_trees(ensemble_t *ensemble, ntc_error_t *err)
{
    const Ntc__Ensemble *message = ensemble->message;
    if (message->n_trees == 0 || message->n_trees > MAX_TREES)
        return ntc_fail(err, NTC_EINPUT, "invalid tree count %zu", message->n_trees);
    ensemble->roots = g_new0(uint32_t, message->n_trees + 1);
    for (size_t t = 0; t < message->n_trees; t++) {
        const Ntc__EnsembleTree *tree = message->trees[t];
        if (tree->n_targets == 0 || tree->n_targets > TREE_MAX_NODES || tree->n_targets != tree->n_values)
            return ntc_fail(err, NTC_EINPUT, "tree %zu has an invalid node count", t + 1);
        ensemble->roots[t + 1] = ensemble->roots[t] + tree->n_targets;
    }
    ensemble->nodes = g_try_new(ensemble_node_t, ensemble->roots[message->n_trees]);
    if (!ensemble->nodes)
        return ntc_fail(err, NTC_ENOMEM, "out of memory for the tree nodes");
    for (size_t t = 0; t < message->n_trees; t++)
        if (!compile_tree(ensemble, message->trees[t], ensemble->nodes + ensemble->roots[t]))
            return ntc_fail(err, NTC_EINPUT, "tree %zu is malformed", t + 1);
    return NTC_OK;
}

int ensemble_init(ensemble_t *ensemble, const Ntc__Ensemble *message, ntc_error_t *err)
{
    *ensemble = (ensemble_t){ .message = message };
    if (!is_valid_calibration(message->calibration))
        return ntc_fail(err, NTC_EINPUT, "the calibration is malformed");
    int ret = check_classes(message, err);
    if (ret == NTC_OK)
        ret = compile_subclasses(ensemble, err);
    if (ret == NTC_OK)
        ret = check_features(ensemble, err);
    return ret == NTC_OK ? compile_trees(ensemble, err) : ret;
}

void ensemble_clear(ensemble_t *ensemble)
{
    for (size_t s = 0; ensemble->encoding_tables && s < ensemble->encoded_count; s++)
        encoding_table_clear(&ensemble->encoding_tables[s]);
    g_free(ensemble->encoding_tables);
    g_free(ensemble->nodes);
    g_free(ensemble->roots);
    *ensemble = (ensemble_t){};
}
