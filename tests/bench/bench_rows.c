/* bench_rows MODEL TABLE: prints the CPU time to classify one row, in microseconds. */
#include <stdio.h>
#include <time.h>

#include "learn/data/table_samples.h"
#include "model/model.h"

typedef struct {
    model_t *model;
    GArray *values;
} bench_input_t;

static int append_batch(void *context, const table_rows_t *batch, ntc_error_t *)
{
    bench_input_t *rows = context;
    g_array_append_vals(rows->values, batch->values, batch->count * model_get_feature_count(rows->model));
    return NTC_OK;
}

static int read_rows(const char *path, bench_input_t *rows, ntc_error_t *err)
{
    size_t count = model_get_feature_count(rows->model);
    g_autofree table_value_column_t *values = g_new(table_value_column_t, count);
    table_t *table = nullptr;
    int ret = table_open(path, &table, err);
    if (ret == NTC_OK)
        ret = table_find_model_columns(table, rows->model, values, err);
    if (ret == NTC_OK)
        ret = table_scan_rows(
            table, &(table_scan_t){ values, count, .on_rows = append_batch, .context = rows }, err);
    table_close(table);
    return ret;
}

static double measure_us_per_row(const bench_input_t *rows)
{
    size_t count = rows->values->len / model_get_feature_count(rows->model), classified_count = 0;
    g_autofree prediction_t *predictions = g_new(prediction_t, count);
    clock_t start = clock();
    for (; clock() - start < CLOCKS_PER_SEC / 4; classified_count += count)
        model_classify(rows->model, (const void *)rows->values->data, count, predictions);
    return 1e6 * (double)(clock() - start) / CLOCKS_PER_SEC / (double)classified_count;
}

int main(int argc, char **argv)
{
    if (argc != 3)
        return NTC_EXIT_USAGE;
    ntc_error_t err;
    bench_input_t rows = { .values = g_array_new(FALSE, FALSE, sizeof(double)) };
    int ret = model_load(argv[1], &rows.model, &err);
    if (ret == NTC_OK)
        ret = read_rows(argv[2], &rows, &err);
    if (ret == NTC_OK)
        printf("%f\n", measure_us_per_row(&rows));
    model_unref(rows.model);
    g_array_unref(rows.values);
    return ntc_error_to_exit_status(ret, &err);
}
