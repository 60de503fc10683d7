#include "ctl/commands/service_score.h"

#include "model/service_classifier.h"
#include "store/read/sampling.h"

enum {
    MAX_FLOWS = 1000
};

typedef struct {
    const model_t *model;
    service_score_t *score;
} scoring_t;

static int score_flow(const flow_record_t *row, void *arg, ntc_error_t *)
{
    const scoring_t *scoring = arg;
    if (flow_is_name_hidden(&row->flow) || !flow_has_message_sizes(&row->flow))
        return NTC_OK;
    const char *answer = service_classify(scoring->model, &row->flow.message_sizes);
    scoring->score->flow_count++;
    scoring->score->answer_count += answer != nullptr;
    scoring->score->correct_count += g_strcmp0(answer, row->service) == 0;
    return NTC_OK;
}

int service_score_measure(command_context_t *context, const model_t *model, const flow_filter_t *filter,
                          service_score_t *out)
{
    *out = (service_score_t){};
    if (!model_get_services(model))
        return NTC_OK;
    return db_visit_named_flows(context->db, filter, MAX_FLOWS, score_flow, &(scoring_t){ model, out },
                                context->err);
}
