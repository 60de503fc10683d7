/* The class indexes, the stratified group split into training, validation and test rows, and the row
 * weights. */
#pragma once

#include "learn/data/dataset.h"
#include "learn/train.h"

typedef struct {
    size_t label_count, class_count; /* The first class_count labels are the model's classes. */
    const char *label_names[MODEL_MAX_CLASSES];
    unsigned flow_kinds[MODEL_MAX_CLASSES];
    class_hierarchy_t hierarchy;
    const char *application_names[MODEL_MAX_CLASSES]; /* By subclass; nullptr if it is the class itself. */

    bool has_explicit_test_rows;
    size_t test_row_count, test_group_count, train_group_count;

    size_t phase_count;
    dataset_row_t *rows[PHASE_COUNT];
} data_split_t;

/** Call data_split_clear even after a failure. */
int data_split_compute(data_split_t *data_split, const samples_t *samples, const learn_options_t *options,
                       ntc_error_t *err);
void data_split_clear(data_split_t *data_split);
