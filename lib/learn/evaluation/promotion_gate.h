/* The promotion gate: decides whether a candidate may replace the active model. It compares the two models'
 * predictions in pairs, separately for each class and each service, and fails on a regression in any one. */
#pragma once

#include <glib.h>
#include <jansson.h>

/** What is predicted for a group of flows, and how the flows are grouped. */
typedef enum {
    GATE_LABELLED_CLASS, /* The class of labelled flows. */
    GATE_OVERRIDE_CLASS, /* The class of the replay rows of an earlier retraining. */
    GATE_OTHER_CLASS,    /* The class of unlabelled flows, by that class. */
    GATE_OTHER_SERVICE,  /* The class of unlabelled flows, by their service. */
    GATE_BASE_REPLAY,    /* The class of the replay rows of the base ensemble, as one group. */
    GATE_SERVICE,        /* The service of named flows, predicted without the name. */
    GATE_KIND_COUNT
} gate_kind_t;

/** `active` and `candidate` are nullptr if that model is not confident. `expected` is nullptr if the model
 * should predict nothing. */
typedef struct {
    const char *expected, *active, *candidate;
} gate_predictions_t;

typedef struct {
    size_t count, active_correct_count, candidate_correct_count;
    /* From best to worst: a correct prediction, no prediction, a wrong prediction. */
    size_t better_count, worse_count;
} gate_counts_t;

typedef struct promotion_gate promotion_gate_t;

promotion_gate_t *promotion_gate_new(void);
void promotion_gate_free(promotion_gate_t *gate);

/** Adds one flow to the group `name` of `kind`. */
void promotion_gate_add(promotion_gate_t *gate, gate_kind_t kind, const char *name,
                        gate_predictions_t predictions);
/** Returns the sum over the groups of `kind`. */
gate_counts_t promotion_gate_get_total(const promotion_gate_t *gate, gate_kind_t kind);

/** Returns a description of the largest regression (g_free), or nullptr if no group has regressed. */
char *promotion_gate_find_regression(const promotion_gate_t *gate);
/** Likewise for the groups of `kind`, which are all removed if one has regressed. */
char *promotion_gate_remove_if_regressed(promotion_gate_t *gate, gate_kind_t kind);

/** Returns [{kind, name, flows, active_correct, candidate_correct, harmed}]: the groups that regressed, and
 * all groups of GATE_LABELLED_CLASS, GATE_OVERRIDE_CLASS and GATE_OTHER_CLASS. */
json_t *promotion_gate_to_json(const promotion_gate_t *gate);
