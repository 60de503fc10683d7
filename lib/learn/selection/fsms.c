#include "learn/selection/fsms.h"

#include "learn/selection/fisher.h"
#include "learn/task.h"
#include "model/input.h"

/* With search_width > 0, only the first INITIAL_FULL_ROUNDS rounds and every FULL_ROUND_INTERVAL-th round
 * evaluate all candidates. */
enum {
    INITIAL_FULL_ROUNDS = 2,
    FULL_ROUND_INTERVAL = 6
};

/* With applications, the score varies by about 0.01 between rounds from noise, and a smaller tolerance drops
 * informative features at random. */
static constexpr double APPLICATION_ALPHA_FACTOR = 3;

static fsms_candidate_t *get_candidate(const fsms_t *fsms, size_t index)
{
    return &g_array_index(fsms->candidates, fsms_candidate_t, index);
}

static void clear_candidate(void *element)
{
    fsms_candidate_t *candidate = element;
    g_free(candidate->name);
    g_array_unref(candidate->columns);
}

/* Registry features whose names are equal up to the last underscore form a family. Each member is too weak
 * for the search to select, but together they are informative. Returns nullptr if there is no family. */
static char *get_family_name(const training_context_t *context, const char *name)
{
    const char *last = strrchr(name, '_');
    if (!context->dataset->hyperparameters.group_feature_families || !last || feature_find(name) < 0)
        return nullptr;
    return g_strdup_printf("%.*s_*", (int)(last - name), name);
}

/* Constant columns are skipped, except the last column if there would be no candidate otherwise. */
static void list_candidates(const training_context_t *context, fsms_t *fsms)
{
    g_autoptr(GHashTable) families = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, nullptr);
    for (uint32_t c = 0; c < context->dataset->column_count; c++) {
        if (!context->encodings[c].is_nonconstant &&
            (fsms->candidates->len > 0 || c + 1 < context->dataset->column_count))
            continue;
        const feature_info_t *info = samples_get_column(context->samples, c);
        g_autofree char *family = get_family_name(context, info->name);
        size_t candidate_id =
            family ? GPOINTER_TO_SIZE(g_hash_table_lookup(families, family)) : 0; /* Index + 1. */
        if (!candidate_id ||
            get_candidate(fsms, candidate_id - 1)->columns->len == context->options->max_features) {
            fsms_candidate_t new_candidate = { g_strdup(info->name),
                                               g_array_new(false, false, sizeof(uint32_t)) };
            candidate_id = g_array_append_val(fsms->candidates, new_candidate)->len;
            if (family)
                g_hash_table_insert(families, g_steal_pointer(&family), GSIZE_TO_POINTER(candidate_id));
        }
        fsms_candidate_t *candidate = get_candidate(fsms, candidate_id - 1);
        if (family) {
            g_free(candidate->name);
            candidate->name = g_steal_pointer(&family);
        }
        g_array_append_val(candidate->columns, c);
        candidate->input_count += dataset_get_column(context->dataset, c)->input_count;
        candidate->is_expensive |= info->cost > 1;
        candidate->is_network_dependent |=
            feature_find(info->name) >= 0 && !(info->flags & FEATURE_NETWORK_INVARIANT);
    }
}

void fsms_filter_candidates(const double *scores, size_t candidate_count, size_t score_count, size_t limit,
                            GArray *scored)
{
    g_autofree bool *is_selected = g_new0(bool, candidate_count);
    for (size_t i = 0; i < MIN(limit, candidate_count); i++) {
        fsms_scored_candidate_t best = { .score = -1 };
        for (uint32_t c = 0; c < candidate_count; c++)
            if (!is_selected[c] && scores[c * score_count + i % score_count] > best.score)
                best = (fsms_scored_candidate_t){ c, scores[c * score_count + i % score_count] };
        is_selected[best.candidate] = true;
        g_array_append_val(scored, best);
    }
}

static GBytes *make_request(task_kind_t kind, const GArray *columns)
{
    return task_encode_request(kind, PHASE_EVALUATION, 0, (const void *)columns->data, columns->len);
}

static int run_filter(training_context_t *context, fsms_t *fsms, ntc_error_t *err)
{
    size_t count = fsms->candidates->len, score_count = fisher_get_score_count(context->dataset);
    g_autoptr(GPtrArray) requests = bytes_list_new();
    g_autoptr(GPtrArray) replies = nullptr;
    for (size_t c = 0; c < count; c++)
        g_ptr_array_add(requests, make_request(TASK_FISHER, get_candidate(fsms, c)->columns));
    int ret = training_context_run_tasks(context, requests, 0, 1, &replies, err);
    if (ret != NTC_OK)
        return ret;
    g_autofree double *scores = g_new(double, count * score_count);
    for (size_t c = 0; c < count; c++) {
        const double *candidate_scores = bytes_list_get_data(replies, c);
        double scale = get_candidate(fsms, c)->is_network_dependent
                           ? 1 - context->dataset->hyperparameters.network_dependent_discount
                           : 1;
        for (size_t s = 0; s < score_count; s++)
            scores[c * score_count + s] = candidate_scores[s] * scale;
    }
    fsms_filter_candidates(scores, count, score_count, context->options->filter_limit, fsms->filtered);
    return NTC_OK;
}

size_t fsms_count_kept_rounds(const GArray *rounds, double alpha, size_t early_stopping_rounds,
                              bool *should_stop)
{
    const fsms_scored_candidate_t *scored = (const void *)rounds->data;
    size_t kept_count = 0, best = 0;
    for (size_t round = 0; round < rounds->len; round++) {
        best = scored[round].score > scored[best].score ? round : best;
        size_t reference = early_stopping_rounds || round == 0 ? best : round - 1;
        /* 1e-12 is a rounding tolerance: 0.95 - 0.948 slightly exceeds 0.002 in floating point. */
        if (scored[reference].score - scored[round].score <= alpha + 1e-12)
            kept_count = round + 1;
    }
    *should_stop =
        early_stopping_rounds ? rounds->len > best + early_stopping_rounds : kept_count < rounds->len;
    return kept_count;
}

typedef struct {
    training_context_t *context;
    fsms_t *fsms;
    GArray *remaining; /* fsms_scored_candidate_t; score is the gap to the best at its last evaluation. */
    size_t input_count;
} forward_search_t;

static int compare_score_descending(const void *a, const void *b)
{
    const fsms_scored_candidate_t *x = a, *y = b;
    return (x->score < y->score) - (x->score > y->score);
}

/* Removes the candidates that would exceed the feature or input limit. Returns how many to evaluate, from
 * the start of search->remaining. */
static size_t prepare_round(forward_search_t *search)
{
    const fsms_t *fsms = search->fsms;
    for (size_t i = search->remaining->len; i-- > 0;) {
        const fsms_candidate_t *candidate =
            get_candidate(fsms, g_array_index(search->remaining, fsms_scored_candidate_t, i).candidate);
        if (fsms->columns->len + candidate->columns->len > search->context->options->max_features ||
            search->input_count + candidate->input_count > ENSEMBLE_MAX_INPUTS)
            g_array_remove_index(search->remaining, i);
    }
    size_t width = search->context->dataset->hyperparameters.search_width, round = fsms->rounds->len;
    if (!width || round < INITIAL_FULL_ROUNDS || round % FULL_ROUND_INTERVAL == 0)
        return search->remaining->len;
    g_array_sort(search->remaining, compare_score_descending);
    return MIN(width, search->remaining->len);
}

static void add_columns(GArray *columns, const fsms_candidate_t *candidate)
{
    g_array_append_vals(columns, candidate->columns->data, candidate->columns->len);
}

/* A network-dependent candidate is eligible only if `score` exceeds that of every network-invariant round by
 * network_dependent_penalty. Otherwise it would win rounds by chance once the score has levelled off. */
static bool is_eligible(const forward_search_t *search, uint32_t candidate, double score)
{
    const fsms_t *fsms = search->fsms;
    if (!get_candidate(fsms, candidate)->is_network_dependent)
        return true;
    const fsms_scored_candidate_t *rounds = (const void *)fsms->rounds->data;
    for (size_t round = 0; round < fsms->rounds->len; round++)
        if (!get_candidate(fsms, rounds[round].candidate)->is_network_dependent &&
            score < rounds[round].score + search->context->dataset->hyperparameters.network_dependent_penalty)
            return false;
    return true;
}

/* Scores range from 0 to 1, so an ineligible candidate ranks below every eligible one. */
static double apply_penalties(const forward_search_t *search, uint32_t index, double score)
{
    const hyperparameters_t *hyperparameters = &search->context->dataset->hyperparameters;
    const fsms_candidate_t *candidate = get_candidate(search->fsms, index);
    return score - (candidate->is_expensive ? hyperparameters->cost_penalty : 0) -
           (candidate->is_network_dependent ? hyperparameters->network_dependent_penalty : 0) -
           (is_eligible(search, index, score) ? 0 : 1);
}

static void select_best_candidate(forward_search_t *search, const GPtrArray *replies)
{
    fsms_t *fsms = search->fsms;
    fsms_scored_candidate_t *evaluated = (void *)search->remaining->data;
    size_t best_index = 0;
    for (size_t i = 0; i < replies->len; i++) {
        evaluated[i].score =
            apply_penalties(search, evaluated[i].candidate, *(const double *)bytes_list_get_data(replies, i));
        best_index = evaluated[i].score > evaluated[best_index].score ? i : best_index;
    }
    double best_score = evaluated[best_index].score;
    for (size_t i = 0; i < replies->len; i++)
        evaluated[i].score -= best_score;

    const fsms_candidate_t *candidate = get_candidate(fsms, evaluated[best_index].candidate);
    add_columns(fsms->columns, candidate);
    search->input_count += candidate->input_count;
    fsms_scored_candidate_t result = { evaluated[best_index].candidate,
                                       *(const double *)bytes_list_get_data(replies, best_index),
                                       replies->len, fsms->columns->len };
    g_array_append_val(fsms->rounds, result);
    g_array_remove_index(search->remaining, best_index);
}

static int run_round(forward_search_t *search, size_t count, ntc_error_t *err)
{
    fsms_t *fsms = search->fsms;
    g_autoptr(GPtrArray) requests = bytes_list_new();
    g_autoptr(GPtrArray) replies = nullptr;
    for (size_t i = 0; i < count; i++) {
        g_autoptr(GArray) columns = g_array_copy(fsms->columns);
        add_columns(
            columns,
            get_candidate(fsms, g_array_index(search->remaining, fsms_scored_candidate_t, i).candidate));
        g_ptr_array_add(requests, make_request(TASK_CANDIDATE, columns));
    }
    size_t max_rounds = MIN(search->context->options->max_features, fsms->filtered->len);
    int ret =
        training_context_run_tasks(search->context, requests, fsms->rounds->len, max_rounds, &replies, err);
    if (ret == NTC_OK)
        select_best_candidate(search, replies);
    return ret;
}

static int run_search(training_context_t *context, fsms_t *fsms, ntc_error_t *err)
{
    g_autoptr(GArray) remaining = g_array_copy(fsms->filtered);
    forward_search_t search = { context, fsms, remaining };
    double alpha = context->options->alpha *
                   (hierarchy_has_applications(&context->dataset->hierarchy) ? APPLICATION_ALPHA_FACTOR : 1);
    bool should_stop = false;
    for (size_t count; !should_stop && (count = prepare_round(&search)) > 0;) {
        int ret = run_round(&search, count, err);
        if (ret != NTC_OK)
            return ret;
        fsms_scored_candidate_t last =
            g_array_index(fsms->rounds, fsms_scored_candidate_t, fsms->rounds->len - 1);
        if (!is_eligible(&search, last.candidate, last.score))
            break;
        size_t kept_round_count = fsms_count_kept_rounds(
            fsms->rounds, alpha, context->dataset->hyperparameters.early_stopping_rounds, &should_stop);
        fsms->selected_count =
            g_array_index(fsms->rounds, fsms_scored_candidate_t, kept_round_count - 1).feature_count;
    }
    return NTC_OK;
}

static int select_all_columns(const training_context_t *context, fsms_t *fsms, ntc_error_t *err)
{
    size_t input_count = 0;
    for (uint32_t c = 0; c < context->dataset->column_count; c++) {
        g_array_append_val(fsms->columns, c);
        input_count += dataset_get_column(context->dataset, c)->input_count;
    }
    fsms->selected_count = fsms->columns->len;
    if (fsms->selected_count > MODEL_MAX_FEATURES || input_count > ENSEMBLE_MAX_INPUTS)
        return ntc_fail(err, NTC_ELIMIT,
                        "a model can use at most %d features, and %d inputs derived from them",
                        MODEL_MAX_FEATURES, ENSEMBLE_MAX_INPUTS);
    return NTC_OK;
}

int fsms_select_features(training_context_t *context, fsms_t *fsms, ntc_error_t *err)
{
    *fsms = (fsms_t){ .candidates = g_array_new(false, false, sizeof(fsms_candidate_t)),
                      .filtered = g_array_new(false, false, sizeof(fsms_scored_candidate_t)),
                      .rounds = g_array_new(false, false, sizeof(fsms_scored_candidate_t)),
                      .columns = g_array_new(false, false, sizeof(uint32_t)) };
    g_array_set_clear_func(fsms->candidates, clear_candidate);
    if (context->options->all_features)
        return select_all_columns(context, fsms, err);
    training_context_enter_stage(context, LEARN_FILTER);
    list_candidates(context, fsms);
    int ret = run_filter(context, fsms, err);
    training_context_enter_stage(context, LEARN_SEARCH);
    return ret == NTC_OK ? run_search(context, fsms, err) : ret;
}

void fsms_clear(fsms_t *fsms)
{
    if (fsms->candidates) {
        g_array_unref(fsms->candidates);
        g_array_unref(fsms->filtered);
        g_array_unref(fsms->rounds);
        g_array_unref(fsms->columns);
    }
    *fsms = (fsms_t){};
}
