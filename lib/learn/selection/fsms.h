/* FSMS feature selection: a Fisher score filter, then a forward search over the remaining candidates. */
#pragma once

#include "learn/context.h"

/** The unit of selection: one column, or a family of columns. */
typedef struct {
    char *name;
    GArray *columns; /* uint32_t */
    size_t input_count;
    bool is_expensive, is_network_dependent; /* True if true of any of the columns. */
} fsms_candidate_t;

typedef struct {
    uint32_t candidate;
    double score;
    uint32_t evaluated_count; /* Candidates evaluated in this search round. */
    uint32_t feature_count;   /* Features selected by the end of this round. */
} fsms_scored_candidate_t;

typedef struct {
    GArray *candidates;        /* fsms_candidate_t */
    GArray *filtered, *rounds; /* fsms_scored_candidate_t */
    GArray *columns;           /* uint32_t, in selection order. */
    size_t selected_count;     /* The result is the first selected_count columns. */
} fsms_t;

/** Call fsms_clear even after a failure. */
int fsms_select_features(training_context_t *context, fsms_t *fsms, ntc_error_t *err);
void fsms_clear(fsms_t *fsms);

/** Appends up to `limit` candidates to `scored`, cycling through the `score_count` scores and selecting the
 * best remaining candidate by each. */
void fsms_filter_candidates(const double *scores, size_t candidate_count, size_t score_count, size_t limit,
                            GArray *scored);

/** Returns how many of `rounds` to keep, and sets *should_stop. With early_stopping_rounds == 0, the search
 * stops when the score decreases by more than `alpha` from the previous round. Otherwise it stops that many
 * rounds after the best, and keeps the rounds up to the last one within `alpha` of the best. */
size_t fsms_count_kept_rounds(const GArray *rounds, double alpha, size_t early_stopping_rounds,
                              bool *should_stop);
