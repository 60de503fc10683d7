/* Converts trees with bin thresholds to a model with value thresholds. */
#include "learn/ensemble/forest.h"
#include "model/format.h"
#include "model/input.h"

typedef struct {
    const training_context_t *context;
    const forest_t *forest;
    /* Indexed by tree input. A target-encoded input has no edges (nullptr): its bin is its value. */
    const bin_edges_t *edges[ENSEMBLE_MAX_INPUTS];
    uint16_t model_input[ENSEMBLE_MAX_INPUTS];
    GPtrArray *allocations; /* Owns the memory that the protobuf message points to. */
} model_builder_t;

static void *allocate_array(model_builder_t *builder, size_t count, size_t size)
{
    void *memory = g_malloc0_n(count, size);
    g_ptr_array_add(builder->allocations, memory);
    return memory;
}

static void build_classes(model_builder_t *builder, Ntc__Ensemble *ensemble)
{
    const data_split_t *data_split = &builder->context->data_split;
    ensemble->n_classes = data_split->class_count;
    ensemble->classes = allocate_array(builder, data_split->class_count, sizeof(void *));
    for (size_t c = 0; c < data_split->class_count; c++) {
        Ntc__EnsembleClass *entry = ensemble->classes[c] = allocate_array(builder, 1, sizeof(*entry));
        ntc__ensemble_class__init(entry);
        entry->name = (char *)data_split->label_names[c];
        entry->flow_kinds = data_split->flow_kinds[c];
    }
}

static void build_subclasses(model_builder_t *builder, Ntc__Ensemble *ensemble)
{
    const data_split_t *data_split = &builder->context->data_split;
    ensemble->n_subclasses = data_split->hierarchy.subclass_count;
    ensemble->subclasses = allocate_array(builder, ensemble->n_subclasses, sizeof(void *));
    for (size_t s = 0; s < ensemble->n_subclasses; s++) {
        Ntc__EnsembleSubclass *entry = ensemble->subclasses[s] = allocate_array(builder, 1, sizeof(*entry));
        ntc__ensemble_subclass__init(entry);
        entry->class_index = data_split->hierarchy.subclass_classes[s];
        if (data_split->application_names[s])
            entry->application = (char *)data_split->application_names[s];
    }
    ensemble->application_threshold = builder->forest->application_threshold;
}

static Ntc__TargetEncoding *build_target_encoding(model_builder_t *builder,
                                                  const target_encoding_table_t *table)
{
    Ntc__TargetEncoding *encoding = allocate_array(builder, 1, sizeof(*encoding));
    ntc__target_encoding__init(encoding);
    encoding->n_keys = table->keys->len;
    encoding->keys = (void *)table->keys->data;
    encoding->frequencies = (ProtobufCBinaryData){ table->frequencies->len, table->frequencies->data };
    return encoding;
}

static void build_features(model_builder_t *builder, Ntc__Ensemble *ensemble)
{
    const column_selection_t *selection = &builder->forest->selection;
    ensemble->n_features = selection->column_count;
    ensemble->features = allocate_array(builder, selection->column_count, sizeof(void *));
    for (size_t f = 0, input = 0, encoded_input = selection->column_count; f < selection->column_count; f++) {
        uint32_t column = selection->columns[f];
        const column_encoding_t *encoding = &builder->context->encodings[column];
        Ntc__EnsembleFeature *feature = ensemble->features[f] = allocate_array(builder, 1, sizeof(*feature));
        ntc__ensemble_feature__init(feature);
        feature->name = (char *)samples_get_column(builder->context->samples, column)->name;
        feature->kind = samples_get_column(builder->context->samples, column)->kind;
        const ratio_operands_t *operands = ratio_features_get_operands(&builder->context->ratios, column);
        if (operands) {
            feature->numerator =
                (char *)samples_get_column(builder->context->samples, operands->numerator)->name;
            feature->denominator =
                (char *)samples_get_column(builder->context->samples, operands->denominator)->name;
        }
        feature->rejects_contradictions = forest_column_rejects_contradictions(builder->context, column);
        if (encoding->target_encodings[selection->phase].keys)
            feature->target_encoding =
                build_target_encoding(builder, &encoding->target_encodings[selection->phase]);
        builder->edges[input] = &encoding->edges;
        builder->model_input[input++] = f;
        for (size_t i = 1; i < dataset_get_column(selection->dataset, column)->input_count; i++)
            builder->model_input[input++] = encoded_input++;
    }
}

static Ntc__EnsembleTree *build_tree(model_builder_t *builder, const task_tree_reply_t *reply)
{
    Ntc__EnsembleTree *tree = allocate_array(builder, 1, sizeof(*tree));
    ntc__ensemble_tree__init(tree);
    tree->n_targets = tree->n_values = reply->node_count;
    tree->targets = allocate_array(builder, reply->node_count, sizeof(*tree->targets));
    tree->values = allocate_array(builder, reply->node_count, sizeof(*tree->values));
    g_autofree uint32_t *queue = g_new0(uint32_t, reply->node_count);
    for (size_t n = 0, queued = 1; n < queued; n++) {
        const tree_node_t *node = &reply->nodes[queue[n]];
        if (node->child == queue[n]) {
            tree->targets[n] = -1 - node->vote.label;
            tree->values[n] = (float)node->vote.weight / MAX_VOTE_WEIGHT;
        } else {
            const bin_edges_t *edges = builder->edges[node->input];
            tree->targets[n] = builder->model_input[node->input];
            tree->values[n] = edges ? edges->values[node->bin] : (float)node->bin;
            queue[queued++] = node->child;
            queue[queued++] = node->child + 1;
        }
    }
    return tree;
}

int forest_build_model(const training_context_t *context, const forest_t *forest, const char *report,
                       model_t **out, ntc_error_t *err)
{
    model_builder_t builder = { context, forest, .allocations = g_ptr_array_new_with_free_func(g_free) };
    Ntc__Calibration calibration = NTC__CALIBRATION__INIT;
    calibration.n_vote_fraction = calibration.n_confidence = forest->calibration.count;
    calibration.vote_fraction = (float *)forest->calibration.vote_fraction;
    calibration.confidence = (float *)forest->calibration.confidence;
    calibration.reject_threshold = forest->calibration.reject_threshold;

    Ntc__Ensemble ensemble = NTC__ENSEMBLE__INIT;
    ensemble.calibration = &calibration;
    ensemble.early_exit_tree_count = context->dataset->hyperparameters.early_exit_tree_count;
    build_classes(&builder, &ensemble);
    build_subclasses(&builder, &ensemble);
    build_features(&builder, &ensemble);
    ensemble.n_trees = forest->pruning.counts[VARIANT_SE_DM];
    ensemble.trees = allocate_array(&builder, ensemble.n_trees, sizeof(void *));
    for (size_t t = 0; t < ensemble.n_trees; t++)
        ensemble.trees[t] = build_tree(&builder, &forest->trees[forest->pruning.tree_indexes[t]]);

    const model_t *base_model = context->options->base_model;
    Ntc__Model message = NTC__MODEL__INIT;
    message.window = context->options->window;
    message.base_ensemble = base_model ? model_get_message(base_model)->base_ensemble : &ensemble;
    message.override_ensemble = base_model ? &ensemble : nullptr;
    message.report = (char *)report;
    int ret = model_from_message(&message, out, err);
    g_ptr_array_unref(builder.allocations);
    return ret;
}
