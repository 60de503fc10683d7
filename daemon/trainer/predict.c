#include "daemon/trainer/predict.h"

#include <inttypes.h>
#include <jansson.h>
#include <stdio.h>

#include "base/log.h"
#include "base/text.h"
#include "flow/flow.h"
#include "table/identity_columns.h"
#include "table/table_scan.h"
#include "taxonomy/name_set.h"

enum {
    TEXT_ACTUAL_CLASS,
    TEXT_WINDOW,
    TEXT_FIRST_IDENTITY
};

typedef struct {
    const trainer_options_t *options;
    model_t *model;
    GPtrArray *formatted_names; /* Each class name, then UNKNOWN, quoted for the output format. */
    GPtrArray *identity_names;  /* The columns of --identity, quoted likewise. */
    name_set_t *classes;        /* Maps equivalent spellings of a class name to one index. */
    uint64_t row_count, labelled_count, correct_count;
} table_predictor_t;

static char *format_text(const table_predictor_t *predictor, const char *name)
{
    g_autofree char *printable = text_escape_unprintable(name);
    if (!predictor->options->json)
        return text_escape_csv_field(printable);
    json_auto_t *string = json_string(printable);
    return json_dumps(string, JSON_ENCODE_ANY);
}

static void print_header(const table_predictor_t *predictor)
{
    printf("row,line,label,best_guess,confidence%s", predictor->options->class_column ? ",actual" : "");
    for (size_t i = 0; i < predictor->identity_names->len; i++)
        printf(",%s", (const char *)predictor->identity_names->pdata[i]);
    for (size_t c = 0; predictor->options->probabilities && c < model_get_class_count(predictor->model);
         c++) {
        g_autofree char *name =
            g_strconcat("probability_", model_get_class_name(predictor->model, c), nullptr);
        g_autofree char *cell = format_text(predictor, name);
        printf(",%s", cell);
    }
    putchar('\n');
}

static void print_identity(const table_predictor_t *predictor, const char *const *cells)
{
    for (size_t i = 0; i < predictor->identity_names->len; i++) {
        bool is_json = predictor->options->json;
        json_auto_t *number =
            is_json && g_ascii_isdigit(*cells[i]) ? json_loads(cells[i], JSON_DECODE_ANY, nullptr) : nullptr;
        g_autofree char *cell = number ? g_strdup(cells[i]) : format_text(predictor, cells[i]);
        if (is_json)
            printf(",%s:%s", (const char *)predictor->identity_names->pdata[i], *cells[i] ? cell : "null");
        else
            printf(",%s", cell);
    }
}

static void print_probabilities(const table_predictor_t *predictor, const float *probabilities)
{
    for (size_t c = 0; c < model_get_class_count(predictor->model); c++) {
        if (predictor->options->json)
            printf("%s%s:%.4f", c ? "," : ",\"probabilities\":{",
                   (const char *)predictor->formatted_names->pdata[c], probabilities[c]);
        else
            printf(",%.4f", probabilities[c]);
    }
    if (predictor->options->json)
        putchar('}');
}

/** `probabilities` may be nullptr. */
static void print_row(const table_predictor_t *predictor, uint64_t line, const prediction_t *prediction,
                      const char *const *texts, const float *probabilities)
{
    const char *actual_class = texts[TEXT_ACTUAL_CLASS];
    char **names = (char **)predictor->formatted_names->pdata;
    const char *top_class = names[prediction->top_class];
    const char *predicted_class =
        prediction->is_confident ? top_class : names[predictor->formatted_names->len - 1];
    g_autofree char *formatted_actual =
        predictor->options->class_column ? format_text(predictor, actual_class) : nullptr;
    if (predictor->options->json)
        printf("{\"row\":%" PRIu64 ",\"line\":%" PRIu64
               ",\"label\":%s,\"best_guess\":%s,\"confidence\":%.3f%s%s",
               predictor->row_count, line, predicted_class, top_class, prediction->confidence,
               formatted_actual ? ",\"actual\":" : "", formatted_actual ? formatted_actual : "");
    else
        printf("%" PRIu64 ",%" PRIu64 ",%s,%s,%.3f%s%s", predictor->row_count, line, predicted_class,
               top_class, prediction->confidence, formatted_actual ? "," : "",
               formatted_actual ? formatted_actual : "");
    print_identity(predictor, texts + TEXT_FIRST_IDENTITY);
    if (probabilities)
        print_probabilities(predictor, probabilities);
    puts(predictor->options->json ? "}" : "");
}

static void score_row(table_predictor_t *predictor, const prediction_t *prediction, const char *actual_class)
{
    if (!*actual_class || strcmp(actual_class, "?") == 0)
        return;
    ntc_error_t ignored_err;
    const char *top_class = model_get_class_name(predictor->model, prediction->top_class);
    predictor->labelled_count++;
    predictor->correct_count += name_set_add(predictor->classes, actual_class, &ignored_err) ==
                                name_set_add(predictor->classes, top_class, &ignored_err);
}

static bool has_window_mismatch(const table_predictor_t *predictor, const char *text)
{
    ntc_error_t ignored_err;
    uint32_t window;
    return flow_window_parse(text, &window, &ignored_err) == NTC_OK &&
           window != model_get_window(predictor->model).payload_packets;
}

static int on_rows(void *context, const table_rows_t *rows, ntc_error_t *err)
{
    table_predictor_t *predictor = context;
    if (has_window_mismatch(predictor, rows->texts[0][TEXT_WINDOW]))
        return ntc_fail(err, NTC_EINPUT,
                        "%s, line %" PRIu64
                        ": written with --window %s, which differs from the model's window",
                        predictor->options->table, rows->lines[0], rows->texts[0][TEXT_WINDOW]);
    if (predictor->row_count == 0 && !predictor->options->json)
        print_header(predictor);

    g_autofree prediction_t *predictions = g_new(prediction_t, rows->count);
    size_t class_count = model_get_class_count(predictor->model);
    g_autofree float *probabilities =
        predictor->options->probabilities ? g_new(float, rows->count * class_count) : nullptr;
    model_classify_with_probabilities(predictor->model, rows->values, rows->count, predictions,
                                      probabilities);
    for (size_t i = 0; i < rows->count; i++) {
        predictor->row_count++;
        print_row(predictor, rows->lines[i], &predictions[i], rows->texts[i],
                  probabilities ? probabilities + i * class_count : nullptr);
        score_row(predictor, &predictions[i], rows->texts[i][TEXT_ACTUAL_CLASS]);
    }
    return ferror(stdout) ? ntc_fail_errno(err, "cannot write to standard output") : NTC_OK;
}

static bool is_identity_column(const table_t *table, int column)
{
    for (size_t i = 0; table_find_window_column(table) >= 0 && i < G_N_ELEMENTS(identity_columns); i++)
        if (table_find_column(table, identity_columns[i].name) == column)
            return true;
    table_column_role_t role = table_get_layout(table)->columns[column].role;
    return role == COLUMN_ROLE_IDENTIFIER || role == COLUMN_ROLE_SERVICE;
}

static int select_identity_columns(table_predictor_t *predictor, const table_t *table, table_scan_t *scan,
                                   ntc_error_t *err)
{
    const table_layout_t *layout = table_get_layout(table);
    for (int column = 0; column < (int)layout->column_count && scan->text_count < TABLE_MAX_TEXT_COLUMNS;
         column++) {
        if (!is_identity_column(table, column))
            continue;
        scan->text_columns[scan->text_count++] = column;
        g_ptr_array_add(predictor->identity_names, format_text(predictor, layout->columns[column].name));
    }
    if (predictor->identity_names->len == 0)
        return ntc_fail(err, NTC_EINPUT, "--identity: %s has no id, time, address or port column",
                        table_get_path(table));
    return NTC_OK;
}

static int scan_table(table_predictor_t *predictor, table_t *table, ntc_error_t *err)
{
    const trainer_options_t *options = predictor->options;
    size_t count = model_get_feature_count(predictor->model);
    g_autofree table_value_column_t *values = g_new(table_value_column_t, count);
    table_scan_t scan = { values,
                          count,
                          { [TEXT_ACTUAL_CLASS] = -1, [TEXT_WINDOW] = table_find_window_column(table) },
                          TEXT_FIRST_IDENTITY,
                          options->workers,
                          on_rows,
                          predictor };
    int ret = options->class_column ? table_resolve_column(table, options->class_column,
                                                           &scan.text_columns[TEXT_ACTUAL_CLASS], err)
                                    : NTC_OK;
    if (ret == NTC_OK && options->identity)
        ret = select_identity_columns(predictor, table, &scan, err);
    if (ret == NTC_OK)
        ret = table_find_model_columns(table, predictor->model, values, err);
    return ret == NTC_OK ? table_scan_rows(table, &scan, err) : ret;
}

int predict_table(const trainer_options_t *options, ntc_error_t *err)
{
    table_predictor_t predictor = { options, .formatted_names = g_ptr_array_new_with_free_func(g_free),
                                    .identity_names = g_ptr_array_new_with_free_func(g_free),
                                    .classes = name_set_new() };
    table_t *table = nullptr;
    int ret = model_load(options->model, &predictor.model, err);
    if (ret == NTC_OK)
        ret = table_open(options->table, &table, err);
    if (ret == NTC_OK) {
        for (size_t i = 0; i < model_get_class_count(predictor.model); i++)
            g_ptr_array_add(predictor.formatted_names,
                            format_text(&predictor, model_get_class_name(predictor.model, i)));
        g_ptr_array_add(predictor.formatted_names, format_text(&predictor, CLASS_UNKNOWN));
        ret = scan_table(&predictor, table, err);
    }
    if (ret == NTC_OK && predictor.labelled_count)
        log_info("accuracy %.4f on the %" PRIu64 " labelled rows",
                 (double)predictor.correct_count / (double)predictor.labelled_count,
                 predictor.labelled_count);
    table_close(table);
    model_unref(predictor.model);
    name_set_free(predictor.classes);
    g_ptr_array_unref(predictor.formatted_names);
    g_ptr_array_unref(predictor.identity_names);
    return ret;
}
