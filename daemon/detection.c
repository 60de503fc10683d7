#include "daemon/detection.h"

#include "base/log.h"
#include "store/catalog/events.h"

struct detection {
    store_t *store;
    exporter_t *exporter;
    detector_t *detector;
    backfill_options_t backfill;
    int64_t last_logged_id; /* Protected by the detector's lock. */
};

typedef struct {
    const detection_t *detection;
    size_t count;
    event_t events[];
} event_update_t;

static int store_events(db_t *db, void *context, ntc_error_t *err)
{
    const event_update_t *update = context;
    int ret = NTC_OK;
    for (size_t i = 0; i < update->count && ret == NTC_OK; i++)
        ret = db_store_event(db, &update->events[i], &update->detection->backfill, err);
    return ret;
}

static void on_events_stored(void *context, int ret, const ntc_error_t *err)
{
    event_update_t *update = context;
    if (ret == NTC_EBUSY) {
        store_submit_command(update->detection->store, store_events, on_events_stored, update);
        return;
    }
    if (ret != NTC_OK && update->events[0].needs_backfill)
        log_warning("event %" PRId64 " was not stored: %s", update->events[0].summary.id, err->text);
    g_free(update);
}

static void write_event_row(writer_t *writer, const void *summary)
{
    event_write(writer, summary, writer_write_row);
}

static void report_new_event(const detection_t *detection, const event_summary_t *summary)
{
    exporter_append_object(detection->exporter, write_event_row, summary);
    g_autofree char *title = event_format_title(summary);
    log_warning("event %" PRId64 ": %s (%s)", summary->id, title, summary->evidence);
}

static void on_events(void *context, const event_t *events, size_t count)
{
    detection_t *detection = context;
    int64_t last_logged_id = detection->last_logged_id;
    for (const event_t *event = events; event < events + count; event++) {
        if (event->summary.id > last_logged_id)
            report_new_event(detection, &event->summary);
        detection->last_logged_id = MAX(detection->last_logged_id, event->summary.id);
    }
    event_update_t *update = g_malloc(sizeof(*update) + count * sizeof(*events));
    *update = (event_update_t){ detection, count };
    memcpy(update->events, events, count * sizeof(*events));
    store_submit_command(detection->store, store_events, on_events_stored, update);
}

static int load_last_ids(db_t *db, void *context, ntc_error_t *err)
{
    detection_t *detection = context;
    return db_get_last_event_and_row_id(db, &detection->last_logged_id, &detection->backfill.after_id, err);
}

int detection_new(store_t *store, exporter_t *exporter, flow_visit_fn *on_backfill, void *context,
                  detection_t **out, ntc_error_t *err)
{
    g_autofree detection_t *detection = g_new0(detection_t, 1);
    detection->store = store;
    detection->exporter = exporter;
    detection->backfill = (backfill_options_t){ .on_row = on_backfill, .context = context };
    int ret = store_run_command(store, load_last_ids, detection, err);
    if (ret != NTC_OK)
        return ret;
    detection->detector =
        detector_new(&(detector_options_t){ detection->last_logged_id, on_events, detection });
    *out = g_steal_pointer(&detection);
    return NTC_OK;
}

void detection_free(detection_t *detection)
{
    if (detection)
        detector_free(detection->detector);
    g_free(detection);
}

record_sink_t *detection_get_labelling_sink(detection_t *detection)
{
    return detection ? detector_get_labelling_sink(detection->detector) : nullptr;
}

record_sink_t *detection_get_observing_sink(detection_t *detection)
{
    return detection ? detector_get_observing_sink(detection->detector) : nullptr;
}

void detection_flush(detection_t *detection)
{
    if (detection)
        detector_flush(detection->detector);
}
