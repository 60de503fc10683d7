/* Training on a feature table. */
#include "daemon/trainer/run.h"
#include "learn/data/table_samples.h"

int train_from_table(training_run_t *training, ntc_error_t *err)
{
    const trainer_options_t *options = training->options;
    table_source_t source = trainer_options_get_table_source(options);
    source.model = options->evaluate ? training->model : nullptr;
    source.progress = progress_reporter_update;
    source.progress_context = training->reporter;
    table_samples_t table;
    int ret = table_samples_load(&source, &table, err);
    if (ret != NTC_OK)
        return ret;
    if (table.has_window && options->evaluate && table.window != training->learn.window) {
        ret =
            ntc_fail(err, NTC_EINPUT, "%s: was written with a --window that differs from the model's window",
                     options->table);
    } else if (table.has_window && options->has_window && table.window != training->learn.window) {
        ret = ntc_fail(err, NTC_EUSAGE, "%s: was written with a different window; omit --window",
                       options->table);
    } else {
        training->learn.window = table.has_window ? table.window : training->learn.window;
        training->learn.construct_ratios = !training->learn.paper && !training->learn.all_features;
        ret = process_samples(training, table.samples, err);
    }
    samples_free(table.samples);
    return ret;
}
