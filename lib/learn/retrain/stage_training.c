#include "learn/retrain/stage_training.h"

#include "model/format.h"

static int raise_reject_threshold(model_t **model, float min_threshold, ntc_error_t *err)
{
    Ntc__Model message = *model_get_message(*model);
    Ntc__Ensemble **trained = message.override_ensemble ? &message.override_ensemble : &message.base_ensemble;
    Ntc__Ensemble ensemble = **trained;
    Ntc__Calibration calibration = *ensemble.calibration;
    calibration.reject_threshold = MAX(calibration.reject_threshold, min_threshold);
    ensemble.calibration = &calibration;
    ensemble.falls_back_if_rejected = message.override_ensemble != nullptr;
    *trained = &ensemble;
    return model_replace(model, &message, err);
}

int stage_train(stage_trainer_t *trainer, const samples_t *samples, learn_options_t options,
                float min_reject_threshold, stage_result_t *out, ntc_error_t *err)
{
    learn_timings_t timings;
    stage_result_clear(out);
    options.refit = true;
    options.evaluation_model = &out->evaluation;
    int ret = learn_train_model(samples, &options, trainer->pool, &out->final, &timings, err);
    for (learn_stage_t stage = 0; stage < LEARN_STAGE_COUNT; stage++) {
        trainer->timings.seconds[stage] += timings.seconds[stage];
        trainer->timings.task_counts[stage] += timings.task_counts[stage];
    }
    trainer->timings.dataset_bytes = MAX(trainer->timings.dataset_bytes, timings.dataset_bytes);
    if (ret == NTC_OK)
        ret = raise_reject_threshold(&out->evaluation, min_reject_threshold, err);
    return ret == NTC_OK ? raise_reject_threshold(&out->final, min_reject_threshold, err) : ret;
}

void stage_result_clear(stage_result_t *result)
{
    g_clear_pointer(&result->evaluation, model_unref);
    g_clear_pointer(&result->final, model_unref);
}
