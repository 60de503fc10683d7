/* Fuzzes the model decoder and the code that uses a decoded model: classification, explanation, the training
 * report and the replay buffer. */
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "fuzz/fuzzer.h"
#include "learn/retrain/replay_buffer.h"
#include "model/classifier.h"
#include "model/format.h"
#include "model/report_text.h"

enum {
    CHECKSUM_OFFSET = 12,
    BODY_OFFSET = 20,
    ROW_COUNT = 3
};

static void classify_rows(const model_t *model)
{
    size_t feature_count = model_get_feature_count(model);
    g_autofree double *rows = g_new(double, ROW_COUNT * feature_count + 1);
    for (size_t i = 0; i < feature_count; i++) {
        rows[i] = FEATURE_MISSING;
        rows[feature_count + i] = (double)i;
        rows[2 * feature_count + i] = DBL_MAX;
    }
    prediction_t predictions[ROW_COUNT];
    model_classify(model, rows, ROW_COUNT, predictions);
    for (size_t i = 0; i < ROW_COUNT; i++)
        if (predictions[i].top_class >= model_get_class_count(model) ||
            !(predictions[i].confidence >= 0 && predictions[i].confidence <= 1))
            abort();
    model_explanation_t explanation;
    model_explain(model, rows + feature_count, &explanation);
    model_explanation_clear(&explanation);
}

static void print_report(const model_t *model)
{
    json_auto_t *report = json_loads(model_get_report(model), 0, nullptr);
    FILE *null_stream = fopen("/dev/null", "w");
    if (!null_stream)
        abort();
    report_write_text(null_stream, report);
    fclose(null_stream);
}

static void read_replay_buffer(const Ntc__Ensemble *ensemble)
{
    ntc_error_t err;
    samples_t *rows = nullptr;
    replay_buffer_read(ensemble, &rows, &err);
    samples_free(rows);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autofree uint8_t *file = g_memdup2(data, size);
    if (size >= BODY_OFFSET) {
        /* Recompute the checksum, or every mutation would fail the checksum test. */
        uint64_t checksum = GUINT64_TO_LE(XXH3_64bits(file + BODY_OFFSET, size - BODY_OFFSET));
        memcpy(file + CHECKSUM_OFFSET, &checksum, sizeof(checksum));
    }
    model_t *model;
    ntc_error_t err;
    if (model_decode(file, size, &model, &err) != NTC_OK)
        return 0;
    classify_rows(model);
    print_report(model);
    read_replay_buffer(model_get_message(model)->base_ensemble);
    classifier_check_model(model, &err);
    model_unref(model);
    return 0;
}
