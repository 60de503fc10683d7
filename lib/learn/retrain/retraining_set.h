/* The rows from which an override ensemble is trained and tested. A labelled flow has its label as its
 * target. Every other row keeps the active model's prediction, which is knowledge distillation: its target is
 * the override class that the active model predicts, or CLASS_UNKNOWN, which falls back to the base ensemble.
 *
 * The exception is an application that the labels rename; see application_renames.h. All class and
 * application names here are results of g_intern_string. */
#pragma once

#include "learn/retrain/application_renames.h"
#include "learn/retrain/replay_buffer.h"
#include "model/classifier.h"

typedef enum {
    ROW_LABELLED,
    ROW_UNLABELLED,
    ROW_OVERRIDE_REPLAY, /* From the replay buffer of the active override ensemble. */
    ROW_BASE,            /* From the replay buffer of the base ensemble. */
    ROW_SYNTHETIC,
} row_origin_t;

typedef struct {
    row_origin_t origin;
    const site_flow_t *flow; /* Only for ROW_LABELLED and ROW_UNLABELLED. */
    const char *target, *application;
    const char *expected; /* The class that the candidate should predict, or nullptr for none. */
    const char *active_class;
    bool is_active_override; /* active_class comes from the override ensemble. */
    bool is_forgotten;       /* The active model predicts a class that is to be forgotten. */
    bool is_test;
    uint64_t group; /* 0: a group of its own. */
    double values[];
} retraining_row_t;

typedef struct {
    samples_t *base_replay, *override_replay; /* The columns of base_replay are those of each row. */
    GPtrArray *rows;                          /* retraining_row_t */
    application_renames_t *renames;
} retraining_set_t;

/** `base` is `active` without its override ensemble. `forgotten` is a set of interned class names. Call
 * retraining_set_clear also after a failure. */
int retraining_set_init(retraining_set_t *set, const flow_reservoir_t *reservoir, model_t *active,
                        model_t *base, GHashTable *forgotten, ntc_error_t *err);
void retraining_set_clear(retraining_set_t *set);

/** Adds one sample per row, in order. A target in `excluded_classes` becomes CLASS_UNKNOWN. */
int retraining_set_to_samples(const retraining_set_t *set, GHashTable *excluded_classes, samples_t **out,
                              ntc_error_t *err);

/** Applies a model to rows. */
typedef struct {
    classifier_t *classifier;
    int columns[4 * MODEL_MAX_FEATURES]; /* For each feature of the model, its column or -1. */
} row_classifier_t;

/** Call classifier_free on `classifier` afterwards. */
int row_classifier_init(row_classifier_t *classifier, const retraining_set_t *set, model_t *model,
                        ntc_error_t *err);
/** Returns the class, or nullptr if the model is not confident. `prediction` may be nullptr. */
const char *row_classifier_predict_class(const row_classifier_t *classifier, const retraining_row_t *row,
                                         prediction_t *prediction);
