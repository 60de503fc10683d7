/* Feature contributions by path attribution (Saabas). A node's value is the expected vote for the top class
 * if each split below it chose a child with probability 1/2. A split contributes the change in node value
 * along the path. */
#include "model/ensemble.h"

static void add_tree_contributions(const class_hierarchy_t *hierarchy, const ensemble_node_t *root,
                                   size_t node_count, const uint32_t *inputs, size_t top_class,
                                   double *input_contributions)
{
    double *node_values = g_new0(double, node_count);
    for (size_t n = node_count; n-- > 0;) {
        size_t child = n + node_get_child_offset(root[n]);
        if (child != n)
            node_values[n] = (node_values[child] + node_values[child + 1]) / 2;
        else if (hierarchy->subclass_classes[leaf_get_subclass(root[n])] == top_class)
            node_values[n] = (double)leaf_get_vote_weight(root[n]) / MAX_VOTE_WEIGHT;
    }
    for (const ensemble_node_t *node = root; node_get_child_offset(*node) > 0;) {
        const ensemble_node_t *next = node_select_child(node, inputs);
        input_contributions[node_get_input_index(*node)] +=
            node_values[next - root] - node_values[node - root];
        node = next;
    }
    g_free(node_values);
}

static int compare_by_fraction(const void *a, const void *b)
{
    const model_class_votes_t *x = a, *y = b;
    if (x->fraction != y->fraction)
        return x->fraction < y->fraction ? 1 : -1;
    return (int)x->class_index - (int)y->class_index;
}

static int compare_by_weight(const void *a, const void *b)
{
    const feature_contribution_t *x = a, *y = b;
    if (x->weight != y->weight)
        return x->weight < y->weight ? 1 : -1;
    return (int)x->feature - (int)y->feature;
}

static void list_votes(const ensemble_t *ensemble, const uint32_t *votes, model_explanation_t *explanation)
{
    size_t class_count = ensemble->message->n_classes;
    double total_votes = 0;
    for (size_t c = 0; c < class_count; c++)
        total_votes += votes[c];
    explanation->votes = g_new(model_class_votes_t, class_count);
    for (size_t c = 0; c < class_count; c++)
        if (votes[c] > 0)
            explanation->votes[explanation->vote_count++] =
                (model_class_votes_t){ ensemble->model_class[c], votes[c] / total_votes };
    qsort(explanation->votes, explanation->vote_count, sizeof(model_class_votes_t), compare_by_fraction);
}

static void list_contributions(const ensemble_t *ensemble, const double *row,
                               const double *input_contributions, model_explanation_t *explanation)
{
    const Ntc__Ensemble *message = ensemble->message;
    const double *encoded_contributions = input_contributions + message->n_features;
    explanation->contributions = g_new(feature_contribution_t, message->n_features);
    for (size_t f = 0; f < message->n_features; f++) {
        feature_contribution_t contribution = { ensemble->model_feature[f], row[ensemble->model_feature[f]],
                                                input_contributions[f] };
        for (size_t i = 0; message->features[f]->target_encoding && i <= message->n_classes; i++)
            contribution.weight += *encoded_contributions++;
        contribution.weight /= (double)explanation->tree_count;
        if (contribution.weight > 0)
            explanation->contributions[explanation->contribution_count++] = contribution;
    }
    qsort(explanation->contributions, explanation->contribution_count, sizeof(feature_contribution_t),
          compare_by_weight);
}

void ensemble_explain(const ensemble_t *ensemble, const double *row, model_explanation_t *explanation)
{
    const Ntc__Ensemble *message = ensemble->message;
    uint32_t inputs[ENSEMBLE_MAX_INPUTS], votes[HIERARCHY_MAX_COUNTS] = {};
    double input_contributions[ENSEMBLE_MAX_INPUTS] = {};
    ensemble_compute_inputs(ensemble, row, inputs);
    ensemble_vote(ensemble, inputs, 1, votes);
    *explanation = (model_explanation_t){ .tree_count = votes[message->n_classes] };
    for (size_t t = 0; t < explanation->tree_count; t++)
        add_tree_contributions(&ensemble->hierarchy, ensemble->nodes + ensemble->roots[t],
                               ensemble->roots[t + 1] - ensemble->roots[t], inputs,
                               votes_argmax(votes, message->n_classes), input_contributions);

    list_votes(ensemble, votes, explanation);
    list_contributions(ensemble, row, input_contributions, explanation);
}

void model_explanation_clear(model_explanation_t *explanation)
{
    g_free(explanation->votes);
    g_free(explanation->contributions);
    *explanation = (model_explanation_t){};
}
