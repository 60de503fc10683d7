#include "learn/data/table_samples.h"

#include <inttypes.h>

#include "base/log.h"
#include "flow/flow.h"
#include "table/cell.h"
#include "table/identity_columns.h"
#include "table/table_scan.h"
#include "taxonomy/name_set.h"

enum {
    TEXT_CLASS,
    TEXT_GROUP,
    TEXT_WINDOW,
    TEXT_SERVER_IP, /* These three form the group of an exported row that has none. */
    TEXT_PROTO,
    TEXT_SERVER_PORT,
    TEXT_COUNT
};

/* Estimated training memory, covering the samples, the binned dataset and the workers' row lists. */
enum {
    BYTES_PER_ROW = 100,
    BYTES_PER_NUMERIC = 5,
    BYTES_PER_CATEGORICAL = 40
};

typedef struct {
    const table_source_t *source;
    table_samples_t result;
    name_set_t *classes;
    table_value_column_t *values;
    uint64_t row_bytes;
    uint64_t class_rows[MODEL_MAX_CLASSES], class_line[MODEL_MAX_CLASSES];

    /* State of the table that is being read. */
    table_t *table;
    table_scan_t scan;
    bool is_test;
    uint64_t labelled_count, unlabelled_count, first_unlabelled_line, first_variant_line;
} table_loader_t;

static int mark_column_range(const table_t *table, const char *selector, bool *is_marked, ntc_error_t *err)
{
    int first = 0, last = 0, ret;
    if (table_find_column(table, selector) < 0 &&
        g_regex_match_simple("^[0-9]+-[0-9]+$", selector, G_REGEX_RAW, 0)) {
        g_auto(GStrv) bounds = g_strsplit(selector, "-", 2);
        if ((ret = table_resolve_column(table, bounds[0], &first, err)) == NTC_OK)
            ret = table_resolve_column(table, bounds[1], &last, err);
    } else {
        ret = table_resolve_column(table, selector, &first, err);
        last = first;
    }
    for (int column = MIN(first, last); ret == NTC_OK && column <= MAX(first, last); column++)
        is_marked[column] = true;
    return ret;
}

static int mark_column_list(const table_t *table, const char *list, bool *is_marked, ntc_error_t *err)
{
    if (table_find_column(table, list) >= 0) /* A column name may contain a comma. */
        return mark_column_range(table, list, is_marked, err);
    g_auto(GStrv) selectors = g_strsplit(list, ",", -1);
    int ret = NTC_OK;
    for (char **selector = selectors; *selector && ret == NTC_OK; selector++)
        if (*g_strstrip(*selector))
            ret = mark_column_range(table, *selector, is_marked, err);
    return ret;
}

static int select_text_columns(table_loader_t *loader, bool *excluded, ntc_error_t *err)
{
    const table_source_t *source = loader->source;
    const table_t *table = loader->table;
    const table_layout_t *layout = table_get_layout(table);
    bool is_feature_table = table_find_window_column(table) >= 0;
    int *texts = loader->scan.text_columns, ret = NTC_OK;
    texts[TEXT_SERVER_IP] = table_find_column(table, "server_ip");
    bool is_export = is_feature_table || texts[TEXT_SERVER_IP] >= 0;
    int label_column = is_feature_table ? table_find_column(table, "label") : -1;
    texts[TEXT_CLASS] = label_column >= 0 ? label_column : (int)layout->class_column;
    texts[TEXT_GROUP] = is_export ? table_find_column(table, "group") : -1;
    texts[TEXT_PROTO] = is_export ? table_find_column(table, "proto") : -1;
    texts[TEXT_SERVER_PORT] = is_export ? table_find_column(table, "server_port") : -1;
    texts[TEXT_WINDOW] = table_find_window_column(table);
    for (size_t i = 0; is_feature_table && i < G_N_ELEMENTS(identity_columns); i++)
        if (table_find_column(table, identity_columns[i].name) >= 0)
            excluded[table_find_column(table, identity_columns[i].name)] = true;
    for (size_t i = 0; is_feature_table && i < layout->column_count; i++)
        excluded[i] |= g_str_has_prefix(layout->columns[i].name, PACKET_SIZE_PREFIX) ||
                       g_str_has_prefix(layout->columns[i].name, PACKET_GAP_PREFIX);
    if (texts[TEXT_GROUP] >= 0)
        excluded[texts[TEXT_GROUP]] = true;

    if (source->class_column)
        ret = table_resolve_column(table, source->class_column, &texts[TEXT_CLASS], err);
    else if (is_feature_table &&
             (excluded[texts[TEXT_CLASS]] || feature_find(layout->columns[texts[TEXT_CLASS]].name) >= 0))
        ret = ntc_fail(err, NTC_EINPUT, "%s: this feature table has no labels; write it with --labels",
                       source->path);
    if (ret == NTC_OK && source->group_column)
        ret = table_resolve_column(table, source->group_column, &texts[TEXT_GROUP], err);
    if (ret == NTC_OK && texts[TEXT_GROUP] == texts[TEXT_CLASS])
        ret = ntc_fail(err, NTC_EUSAGE, "%s: column %d cannot be both the class and the group", source->path,
                       texts[TEXT_CLASS] + 1);
    for (size_t i = 0; i <= TEXT_WINDOW && ret == NTC_OK; i++)
        if (texts[i] >= 0)
            excluded[texts[i]] = true;
    return ret;
}

/** Excludes the identifier and label columns that are not yet excluded, and logs their names. */
static int exclude_columns_by_role(const table_loader_t *loader, bool *excluded, ntc_error_t *err)
{
    const table_layout_t *layout = table_get_layout(loader->table);
    g_autofree bool *included = g_new0(bool, layout->column_count);
    int ret = loader->source->include
                  ? mark_column_list(loader->table, loader->source->include, included, err)
                  : NTC_OK;
    g_autoptr(GString) names = g_string_new(nullptr);
    for (size_t i = 0; i < layout->column_count && ret == NTC_OK; i++) {
        table_column_role_t role = layout->columns[i].role;
        if (excluded[i] || included[i] || (role != COLUMN_ROLE_IDENTIFIER && role != COLUMN_ROLE_LABEL))
            continue;
        excluded[i] = true;
        g_string_append_printf(names, "%s%s", names->len ? ", " : "", layout->columns[i].name);
    }
    if (names->len > 0)
        log_info("%s: not used as features, because they identify a flow or reveal its class: %s; --include "
                 "overrides this",
                 loader->source->path, names->str);
    return ret;
}

/** A column named like a registry feature is treated as that feature, so that ntcd can use the model. */
static feature_info_t get_column_feature_info(const table_column_t *column)
{
    int feature_index = feature_find(column->name);
    if (feature_index >= 0)
        return *feature_get_info(feature_index);
    return (feature_info_t){ .name = column->name,
                             .unit = "",
                             .description = "",
                             .kind = column->type == COLUMN_TEXT ? FEATURE_CATEGORICAL : FEATURE_NUMERIC };
}

static int select_model_columns(table_loader_t *loader, ntc_error_t *err)
{
    const model_t *model = loader->source->model;
    size_t count = loader->scan.value_count = model_get_feature_count(model);
    loader->scan.values = loader->values = g_new(table_value_column_t, count);
    loader->row_bytes = BYTES_PER_ROW + count * sizeof(double);
    g_autofree feature_info_t *features = g_new(feature_info_t, count);
    for (size_t f = 0; f < count; f++)
        features[f] = (feature_info_t){ .name = model_get_feature_name(model, f),
                                        .kind = model_get_feature_kind(model, f) };
    int ret = table_find_model_columns(loader->table, model, loader->values, err);
    for (size_t f = 0; f < count && ret == NTC_OK; f++)
        if (loader->values[f].column == loader->scan.text_columns[TEXT_CLASS] &&
            !loader->source->class_column)
            ret = ntc_fail(
                err, NTC_EINPUT,
                "%s: the column '%s' is a feature of the model; select the class column with --class",
                loader->source->path, features[f].name);
    return ret == NTC_OK ? samples_new(features, count, &loader->result.samples, err) : ret;
}

static int select_feature_columns(table_loader_t *loader, ntc_error_t *err)
{
    const table_source_t *source = loader->source;
    const table_layout_t *layout = table_get_layout(loader->table);
    g_autofree bool *excluded = g_new0(bool, layout->column_count);
    int ret = select_text_columns(loader, excluded, err);
    for (size_t i = 0; i < source->ignore_count && ret == NTC_OK; i++)
        ret = mark_column_list(loader->table, source->ignore[i], excluded, err);
    if (ret != NTC_OK)
        return ret;
    if (source->model)
        return select_model_columns(loader, err);
    if ((ret = exclude_columns_by_role(loader, excluded, err)) != NTC_OK)
        return ret;

    g_autofree feature_info_t *features = g_new(feature_info_t, layout->column_count);
    loader->scan.values = loader->values = g_new(table_value_column_t, layout->column_count);
    loader->row_bytes = BYTES_PER_ROW;
    size_t count = 0;
    for (size_t i = 0; i < layout->column_count; i++) {
        features[count] = get_column_feature_info(&layout->columns[i]);
        if (!excluded[i] && layout->columns[i].unnamed)
            log_warning("%s: column %zu has no name and is ignored", source->path, i + 1);
        if (excluded[i] || layout->columns[i].unnamed || features[count].flags & FEATURE_EXPORT_ONLY)
            continue;
        loader->values[count] = (table_value_column_t){ (int)i, features[count].kind };
        loader->row_bytes +=
            features[count++].kind == FEATURE_CATEGORICAL ? BYTES_PER_CATEGORICAL : BYTES_PER_NUMERIC;
    }
    loader->scan.value_count = count;
    if (count == 0)
        return ntc_fail(err, NTC_EINPUT, "%s: none of the %zu columns is usable as a feature", source->path,
                        layout->column_count);
    ret = samples_new(features, count, &loader->result.samples, err);
    return ret == NTC_OK ? ret : ntc_fail(err, ret, "%s: %s", source->path, err->text);
}

/** Maps the scan's columns to the columns of the same name in `test`. */
static int match_columns(table_loader_t *loader, const table_t *test, ntc_error_t *err)
{
    const table_column_t *columns = table_get_layout(loader->table)->columns;
    int *texts = loader->scan.text_columns, class = texts[TEXT_CLASS];
    for (size_t i = 0; i < TEXT_COUNT; i++)
        texts[i] = texts[i] < 0 ? -1 : table_find_column(test, columns[texts[i]].name);
    if (texts[TEXT_CLASS] < 0)
        return table_require_column(test, columns[class].name, nullptr, &texts[TEXT_CLASS], err);

    g_autofree bool *used = g_new0(bool, table_get_layout(test)->column_count);
    int ret = NTC_OK;
    for (size_t i = 0; i < loader->scan.value_count && ret == NTC_OK; i++)
        ret = table_require_column(test, columns[loader->values[i].column].name, used,
                                   &loader->values[i].column, err);
    return ret;
}

static int record_window(table_samples_t *result, const char *text, ntc_error_t *err)
{
    uint32_t window;
    if (flow_window_parse(text, &window, err) != NTC_OK)
        return ntc_fail(err, NTC_EINPUT, "window: %s", err->text);
    if (result->has_window && window != result->window)
        return ntc_fail(err, NTC_EINPUT,
                        "the window differs from that of earlier rows; all rows must have the same window");
    result->has_window = true;
    result->window = window;
    return NTC_OK;
}

static int add_row(table_loader_t *loader, uint64_t line, const double *values, const char *const *texts,
                   double weight, ntc_error_t *err)
{
    if (!*texts[TEXT_CLASS] || strcmp(texts[TEXT_CLASS], "?") == 0 ||
        strcmp(texts[TEXT_CLASS], CLASS_UNKNOWN) == 0) {
        if (loader->unlabelled_count++ == 0)
            loader->first_unlabelled_line = line;
        return NTC_OK;
    }
    int ret = *texts[TEXT_WINDOW] ? record_window(&loader->result, texts[TEXT_WINDOW], err) : NTC_OK;
    if (ret != NTC_OK)
        return ret;
    int class = name_set_add(loader->classes, texts[TEXT_CLASS], err);
    if (class < 0)
        return class;
    if (class == MODEL_MAX_CLASSES)
        return ntc_fail(
            err, NTC_ELIMIT,
            "column %d has more than %d values; if it is not the class column, select that with --class",
            loader->scan.text_columns[TEXT_CLASS] + 1, MODEL_MAX_CLASSES);

    sample_t sample = { name_set_get(loader->classes, class), .weight = weight, .is_test = loader->is_test };
    if (!loader->first_variant_line && strcmp(sample.label, texts[TEXT_CLASS]) != 0)
        loader->first_variant_line = line;
    char server[FLOW_GROUP_SIZE];
    if (*texts[TEXT_GROUP] && strcmp(texts[TEXT_GROUP], "?") != 0) {
        sample.group = texts[TEXT_GROUP];
    } else if (!cell_is_missing(texts[TEXT_SERVER_IP])) {
        g_snprintf(server, sizeof(server), "%s/%s/%s", texts[TEXT_SERVER_IP], texts[TEXT_PROTO],
                   texts[TEXT_SERVER_PORT]);
        sample.group = server;
    }
    loader->labelled_count++;
    loader->class_rows[class]++;
    loader->class_line[class] = line;
    return samples_add(loader->result.samples, values, &sample, err);
}

/** Extrapolates the row count and memory use from `progress`, the fraction read, and checks both limits. */
static int check_size(const table_loader_t *loader, double progress, ntc_error_t *err)
{
    double estimated_remaining = progress > 0.001 ? (double)loader->labelled_count * (1 / progress - 1) : 0;
    double estimated_rows = (double)samples_get_count(loader->result.samples) + estimated_remaining,
           required_bytes = estimated_rows * (double)loader->row_bytes;
    if (estimated_rows > SAMPLES_MAX_ROWS)
        return ntc_fail(err, NTC_ELIMIT,
                        "%s: about %.0f rows, and the limit is %d; train on a sample of them",
                        table_get_path(loader->table), estimated_rows, SAMPLES_MAX_ROWS);
    if (required_bytes > (double)loader->source->max_memory)
        return ntc_fail(err, NTC_ELIMIT,
                        "%s: its rows would need at least %.1f MB of memory at %" PRIu64
                        " bytes each, and the limit is "
                        "%.1f MB; use fewer rows or columns, or raise --max-memory",
                        table_get_path(loader->table), required_bytes / 1e6, loader->row_bytes,
                        (double)loader->source->max_memory / 1e6);
    return NTC_OK;
}

static void report_progress(const table_source_t *source, double fraction)
{
    if (source->progress)
        source->progress(source->progress_context, "reading the table", (uint64_t)(1000 * fraction), 1000);
}

static int on_rows(void *context, const table_rows_t *rows, ntc_error_t *err)
{
    table_loader_t *loader = context;
    for (size_t i = 0; i < rows->count; i++) {
        int ret = add_row(loader, rows->lines[i], rows->values + i * loader->scan.value_count, rows->texts[i],
                          rows->weights[i], err);
        if (ret != NTC_OK)
            return ntc_fail(err, ret, "%s, line %" PRIu64 ": %s", table_get_path(loader->table),
                            rows->lines[i], err->text);
    }
    report_progress(loader->source, rows->progress);
    return check_size(loader, rows->progress, err);
}

static int read_rows(table_loader_t *loader, ntc_error_t *err)
{
    const char *path = table_get_path(loader->table);
    loader->labelled_count = loader->unlabelled_count = loader->first_variant_line = 0;
    int ret = table_scan_rows(loader->table, &loader->scan, err);
    report_progress(loader->source, 1);
    if (ret != NTC_OK)
        return ret;
    if (loader->labelled_count == 0)
        return ntc_fail(err, NTC_EINPUT, "%s: no row has a class in column %d", path,
                        loader->scan.text_columns[TEXT_CLASS] + 1);
    if (loader->unlabelled_count)
        log_warning("%s: skipped %" PRIu64 " of %" PRIu64 " rows without a class, the first on line %" PRIu64,
                    path, loader->unlabelled_count, loader->unlabelled_count + loader->labelled_count,
                    loader->first_unlabelled_line);
    if (loader->first_variant_line)
        log_warning("%s, line %" PRIu64
                    ": classes that differ only in letter case or Unicode form are merged",
                    path, loader->first_variant_line);
    return NTC_OK;
}

/** Without --class the last column is the class. Fails if it has too many distinct values to be one. */
static int check_default_class_column(const table_loader_t *loader, ntc_error_t *err)
{
    uint64_t class_count = name_set_get_count(loader->classes);
    if (loader->source->class_column || class_count < 8 || 2 * class_count <= loader->labelled_count)
        return NTC_OK;
    return ntc_fail(err, NTC_EINPUT,
                    "%s: the last column has %" PRIu64 " values in %" PRIu64
                    " rows, too many for a class column; select the class column with --class",
                    loader->source->path, class_count, loader->labelled_count);
}

/** A class with a single row is often a typo or a totals row. */
static void warn_singleton_class(const table_loader_t *loader)
{
    for (uint32_t class = 0; class < name_set_get_count(loader->classes); class++) {
        if (loader->class_rows[class] == 1 &&
            loader->labelled_count > 10 * (uint64_t)name_set_get_count(loader->classes)) {
            log_warning("%s, line %" PRIu64 ": no other row has the class '%s'", loader->source->path,
                        loader->class_line[class], name_set_get(loader->classes, class));
            return;
        }
    }
}

int table_samples_load(const table_source_t *source, table_samples_t *out, ntc_error_t *err)
{
    table_loader_t loader = { source, .classes = name_set_new() };
    loader.scan = (table_scan_t){
        .text_count = TEXT_COUNT, .threads = source->threads, .on_rows = on_rows, .context = &loader
    };
    table_t *train = nullptr, *test = nullptr;
    int ret = table_open(source->path, &train, err);
    if (ret == NTC_OK && source->test_path)
        ret = table_open(source->test_path, &test, err);
    loader.table = train;
    if (ret == NTC_OK)
        ret = select_feature_columns(&loader, err);
    if (ret == NTC_OK)
        ret = read_rows(&loader, err);
    if (ret == NTC_OK && !source->model)
        ret = check_default_class_column(&loader, err);
    if (ret == NTC_OK)
        warn_singleton_class(&loader);
    if (ret == NTC_OK && test && (ret = match_columns(&loader, test, err)) == NTC_OK) {
        loader.table = test;
        loader.is_test = true;
        ret = read_rows(&loader, err);
    }

    if (ret == NTC_OK)
        *out = loader.result;
    else
        samples_free(loader.result.samples);
    table_close(train);
    table_close(test);
    name_set_free(loader.classes);
    g_free(loader.values);
    return ret;
}

int table_find_model_columns(const table_t *table, const model_t *model, table_value_column_t *values,
                             ntc_error_t *err)
{
    g_autofree bool *used = g_new0(bool, table_get_layout(table)->column_count);
    int ret = NTC_OK;
    for (size_t i = 0; i < model_get_feature_count(model) && ret == NTC_OK; i++) {
        values[i].kind = model_get_feature_kind(model, i);
        ret = table_require_column(table, model_get_feature_name(model, i), used, &values[i].column, err);
    }
    return ret;
}
