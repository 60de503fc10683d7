#include "ctl/commands/label_import.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/progress.h"
#include "label/background.h"
#include "label/label_set.h"
#include "label/monitor_log.h"
#include "store/read/cursor.h"
#include "taxonomy/class_name.h"

enum {
    PROGRESS_INTERVAL_ROWS = 4096,
    PROGRESS_SCALE = 1000
};

/** A result and the buffers that it points to. */
typedef struct {
    label_import_result_t result;
    char *file;
    GPtrArray *classes, *applications;
    GArray *flow_ids, *class_indexes;
} result_storage_t;

typedef struct {
    result_storage_t *storage;
    application_map_t *map;
    line_reader_t *lines;
    monitor_log_t *log; /* nullptr for a CSV label file; `csv` then owns `lines`. */
    label_file_t *csv;
    GHashTable *validated_names;
    label_set_t *set;
    flow_filter_t time_range; /* Covers all rows; unbounded if any row has no timestamps. */
    progress_t progress;
} label_importer_t;

static void record_diagnostic(label_import_diagnostics_t *diagnostics, uint64_t line, const char *reason)
{
    if (diagnostics->count++ < LABEL_IMPORT_MAX_MESSAGES)
        g_ptr_array_add(diagnostics->messages, g_strdup_printf("line %" PRIu64 ": %s", line, reason));
}

static int add_row(label_importer_t *importer, const label_row_t *row, ntc_error_t *err)
{
    /* The readers intern class names, so pointer comparison is sufficient. */
    if (!g_hash_table_contains(importer->validated_names, row->label)) {
        int ret = class_name_check(row->label, err);
        if (ret != NTC_OK)
            return ret;
        g_hash_table_add(importer->validated_names, (char *)row->label);
    }
    flow_filter_t *time_range = &importer->time_range;
    time_range->has_since = time_range->has_until = time_range->has_since && row->has_time_range;
    for (size_t reading = 0; reading < TIME_READING_COUNT; reading++) {
        time_range->since_ns =
            MIN(time_range->since_ns, row->since_ns + row->since_shifts_s[reading] * NS_PER_S);
        time_range->until_ns =
            MAX(time_range->until_ns, row->until_ns + row->until_shifts_s[reading] * NS_PER_S);
    }
    return label_set_add(importer->set, row, err);
}

static int read_rows(label_importer_t *importer, ntc_error_t *err)
{
    label_import_result_t *result = &importer->storage->result;
    for (uint64_t count = 1;; count++) {
        label_row_t row;
        int ret = importer->log ? monitor_log_next(importer->log, &row, err)
                                : label_file_next(importer->csv, &row, err);
        if (ret <= 0)
            return ret;
        if (ret == MONITOR_LOG_SKIPPED)
            result->skipped++;
        else if (ret == LABEL_FILE_REJECTED || add_row(importer, &row, err) != NTC_OK)
            record_diagnostic(&result->rejected, row.line, err->text);
        if (label_set_get_count(importer->set) > LABEL_MAX_IMPORT_FLOWS)
            return ntc_fail(err, NTC_ELIMIT, "%s: an import may have at most %d labels; split the file",
                            result->labels.file, LABEL_MAX_IMPORT_FLOWS);
        if (count % PROGRESS_INTERVAL_ROWS == 0)
            progress_show(&importer->progress, "reading",
                          (uint64_t)(line_reader_get_progress(importer->lines) * PROGRESS_SCALE),
                          PROGRESS_SCALE);
    }
}

static int read_file(label_importer_t *importer, const char *path, ntc_error_t *err)
{
    label_import_result_t *result = &importer->storage->result;
    int ret = line_reader_open(path, &importer->lines, err);
    if (ret != NTC_OK)
        return ret;
    importer->log = monitor_log_new(importer->lines, importer->map);
    result->format = importer->log ? monitor_log_get_format(importer->log) : "CSV";
    if (!importer->log && (ret = label_file_from_lines(importer->lines, &importer->csv, err)) != NTC_OK)
        return ret;
    if ((ret = read_rows(importer, err)) != NTC_OK || label_set_get_count(importer->set) > 0)
        return ret;
    if (result->rejected.count)
        return ntc_fail(err, NTC_EINPUT, "%s: no row is valid as %s; %s", path, result->format,
                        (const char *)result->rejected.messages->pdata[0]);
    return ntc_fail(err, NTC_EINPUT, "%s: parsed as %s, but no row identifies the application of a flow",
                    path, result->format);
}

static void add_flow(result_storage_t *storage, GHashTable *indexes, int64_t id,
                     application_mapping_t mapping)
{
    const char *application = mapping.application ?: "";
    g_autofree char *key = g_strconcat(mapping.class_name, "\n", application, nullptr);
    gpointer index_pointer;
    if (!g_hash_table_lookup_extended(indexes, key, nullptr, &index_pointer)) {
        index_pointer = GUINT_TO_POINTER(storage->classes->len);
        g_hash_table_insert(indexes, g_steal_pointer(&key), index_pointer);
        g_ptr_array_add(storage->classes, g_strdup(mapping.class_name));
        g_ptr_array_add(storage->applications, g_strdup(application));
    }
    uint32_t index = GPOINTER_TO_UINT(index_pointer);
    g_array_append_val(storage->flow_ids, id);
    g_array_append_val(storage->class_indexes, index);
}

static int match_flows(label_importer_t *importer, db_t *db, ntc_error_t *err)
{
    label_set_finalize(importer->set);
    g_autoptr(GHashTable) indexes = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, nullptr);
    g_autoptr(row_cursor_t) cursor = row_cursor_new(db, &importer->time_range, CURSOR_DETAILS);
    int64_t first_id, last_id;
    row_cursor_get_id_range(cursor, &first_id, &last_id);
    for (const flow_record_t *current; (current = row_cursor_next(cursor));) {
        const label_row_t *row = label_set_match(importer->set, current->source, &current->flow);
        if (row && row->is_whole_capture && background_classify_flow(&current->flow) != BACKGROUND_NONE)
            continue;
        application_mapping_t mapping = { row ? row->label : nullptr, row ? row->application : nullptr };
        if (row && row->monitor_names)
            mapping =
                application_map_find(importer->map, row->monitor_names, current->flow.port[SIDE_SERVER]);
        if (mapping.class_name && *mapping.class_name)
            add_flow(importer->storage, indexes, current->id, mapping);
        if (current->id % PROGRESS_INTERVAL_ROWS == 0)
            progress_show(&importer->progress, "matching", current->id - first_id, last_id - first_id + 1);
    }
    return sql_pop_error(db, err) ?: label_set_check_readings(importer->set, err);
}

static void finalize_result(const label_importer_t *importer)
{
    result_storage_t *storage = importer->storage;
    label_import_result_t *result = &storage->result;
    for (size_t i = 0; i < label_set_get_count(importer->set); i++) {
        const label_row_t *row = label_set_get_row(importer->set, i);
        g_autofree char *time_mismatch = label_set_describe_time_mismatch(importer->set, i);
        if (label_set_is_matched(importer->set, i))
            result->matched++;
        else if (time_mismatch)
            record_diagnostic(&result->unmatched, row->line, time_mismatch);
        else
            record_diagnostic(&result->unmatched, row->line,
                              row->capture ? "no stored flow from that capture matches the row"
                                           : "no stored flow matches the row");
    }
    result->labels = (label_import_t){ .file = storage->file,
                                       .classes = (const char *const *)storage->classes->pdata,
                                       .class_count = storage->classes->len,
                                       .flow_ids = (const int64_t *)storage->flow_ids->data,
                                       .class_indexes = (const uint32_t *)storage->class_indexes->data,
                                       .flow_count = storage->flow_ids->len,
                                       .applications = (const char *const *)storage->applications->pdata };
}

static result_storage_t *create_result(const char *path)
{
    result_storage_t *storage = g_new0(result_storage_t, 1);
    storage->result.labels.file = storage->file = g_strdup(path);
    storage->result.unmatched.messages = g_ptr_array_new_with_free_func(g_free);
    storage->result.rejected.messages = g_ptr_array_new_with_free_func(g_free);
    storage->classes = g_ptr_array_new_with_free_func(g_free);
    storage->applications = g_ptr_array_new_with_free_func(g_free);
    storage->flow_ids = g_array_new(false, false, sizeof(int64_t));
    storage->class_indexes = g_array_new(false, false, sizeof(uint32_t));
    return storage;
}

int label_import_match_file(db_t *db, const char *path, const char *map_path, label_import_result_t **out,
                            ntc_error_t *err)
{
    label_importer_t importer = {
        .storage = create_result(path),
        .validated_names = g_hash_table_new(nullptr, nullptr),
        .set = label_set_new(path),
        .time_range = { .has_since = true, .since_ns = INT64_MAX, .until_ns = INT64_MIN },
    };
    int ret = application_map_load(map_path, &importer.map, err);
    if (ret == NTC_OK)
        ret = read_file(&importer, path, err);
    if (ret == NTC_OK)
        ret = match_flows(&importer, db, err);
    if (ret == NTC_OK) {
        finalize_result(&importer);
        *out = &importer.storage->result;
    } else {
        label_import_result_free(&importer.storage->result);
    }
    progress_clear(&importer.progress);
    label_set_free(importer.set);
    g_hash_table_unref(importer.validated_names);
    label_file_close(importer.csv);
    line_reader_close(importer.log ? importer.lines : nullptr);
    monitor_log_free(importer.log);
    application_map_free(importer.map);
    return ret;
}

void label_import_result_free(label_import_result_t *result)
{
    if (!result)
        return;
    result_storage_t *storage = (result_storage_t *)result;
    g_ptr_array_unref(result->unmatched.messages);
    g_ptr_array_unref(result->rejected.messages);
    g_ptr_array_unref(storage->classes);
    g_ptr_array_unref(storage->applications);
    g_array_unref(storage->flow_ids);
    g_array_unref(storage->class_indexes);
    g_free(storage->file);
    g_free(storage);
}
