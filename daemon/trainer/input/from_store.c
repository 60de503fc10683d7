/* Training on the labelled and the named flows of a store. */
#include <inttypes.h>

#include "daemon/trainer/run.h"
#include "learn/data/flow_samples.h"
#include "learn/retrain/retrain.h"
#include "store/catalog/labels.h"
#include "store/catalog/models.h"
#include "store/read/sampling.h"

enum {
    FROM_SCRATCH_MAX_FLOWS_PER_CLASS = 1000000
};

static int load_active_model(db_t *db, const trainer_options_t *options, model_t **out, ntc_error_t *err)
{
    if (options->model)
        return model_load(options->model, out, err);
    g_autoptr(GBytes) file = nullptr;
    int ret = db_get_model(db, model_role_get_name(MODEL_ACTIVE), nullptr, &file, err);
    if (ret == NTC_ENOTFOUND)
        return model_load_bundled(out, err);
    return ret == NTC_OK ? model_decode(g_bytes_get_data(file, nullptr), g_bytes_get_size(file), out, err)
                         : ret;
}

/** Flows are added to `retrainer` if it is set, and otherwise to `flow_samples`. */
typedef struct {
    progress_reporter_t *reporter;
    retrainer_t *retrainer;
    GHashTable *server_rule_ids; /* The rules that name a host or a domain. */
    flow_samples_t flow_samples;
    uint64_t flow_count;
} store_sample_loader_t;

static site_flow_t make_site_flow(const store_sample_loader_t *loader, const flow_record_t *row)
{
    bool shows_name = row->flow.server_name && row->flow.server_name_source != NAME_SOURCE_DNS;
    bool is_labelled_by_rule = row->ground_truth && row->ground_truth_origin == LABEL_RULE;
    return (site_flow_t){
        .flow = row->flow,
        .stored_s = row->stored_s,
        .service = shows_name ? row->service : nullptr,
        .label = row->ground_truth,
        .application = row->ground_truth_application,
        .is_labelled_by_rule = is_labelled_by_rule,
        .is_server_label =
            is_labelled_by_rule &&
            g_hash_table_contains(loader->server_rule_ids, GSIZE_TO_POINTER(row->ground_truth_label_id)),
    };
}

static int on_stored_flow(const flow_record_t *row, void *context, ntc_error_t *err)
{
    store_sample_loader_t *loader = context;
    progress_reporter_update(loader->reporter, "reading flows", ++loader->flow_count, 0);
    int ret;
    if (loader->retrainer) {
        site_flow_t flow = make_site_flow(loader, row);
        ret = retrainer_add_flow(loader->retrainer, &flow, err);
    } else {
        ret = flow_samples_add(&loader->flow_samples, &row->flow,
                               &(sample_t){ row->ground_truth, row->ground_truth_application }, err);
    }
    return ret == NTC_OK ? ret : ntc_fail(err, ret, "flow %" PRId64 ": %s", row->id, err->text);
}

static int on_named_flow(const flow_record_t *row, void *context, ntc_error_t *)
{
    store_sample_loader_t *loader = context;
    progress_reporter_update(loader->reporter, "reading flows", ++loader->flow_count, 0);
    retrainer_add_named_flow(loader->retrainer, &row->flow, row->service, row->stored_s);
    return NTC_OK;
}

static int load_label_flows(db_t *db, store_sample_loader_t *loader, ntc_error_t *err)
{
    g_autoptr(GArray) labels = nullptr;
    g_autoptr(GHashTable) server_rule_ids = loader->server_rule_ids = g_hash_table_new(nullptr, nullptr);
    int ret = db_list_labels(db, &labels, err);
    for (guint i = 0; ret == NTC_OK && i < labels->len; i++) {
        const label_t *label = &g_array_index(labels, label_t, i);
        if (label->match.hosts || label->match.domains)
            g_hash_table_add(server_rule_ids, GSIZE_TO_POINTER(label->id));
    }
    if (ret == NTC_OK)
        ret = db_sample_labelled_flows(db, RETRAIN_MAX_LABELLED_PER_CLASS, on_stored_flow, loader, err);
    if (ret == NTC_OK)
        ret = db_sample_flows(db, &(flow_filter_t){ .only_unlabelled = true }, RETRAIN_MAX_UNLABELLED,
                              on_stored_flow, loader, err);
    loader->server_rule_ids = nullptr;
    return ret;
}

/** Replaces training->model with `active_model` retrained on the server names and, unless that model was just
 * trained from scratch, on the labels. */
static int retrain_model(training_run_t *training, db_t *db, model_t *active_model, ntc_error_t *err)
{
    store_sample_loader_t loader = { training->reporter };
    stage_trainer_t trainer = { training->learn, training->pool, training->timings };
    retrain_result_t result = {};
    int ret = retrainer_new(active_model, &loader.retrainer, err);
    if (ret == NTC_OK && !training->options->from_scratch)
        ret = load_label_flows(db, &loader, err);
    if (ret == NTC_OK && training->options->forget)
        ret = retrainer_forget_class(loader.retrainer, training->options->forget, err);
    if (ret == NTC_OK)
        ret = db_visit_named_flows(db, &(flow_filter_t){}, SERVICE_LEARNER_MAX_FLOWS, on_named_flow, &loader,
                                   err);
    if (ret == NTC_OK)
        ret = retrainer_train(loader.retrainer, &trainer, &result, err);
    if (ret == NTC_OK) {
        model_unref(training->model);
        training->model = result.model;
        training->timings = trainer.timings;
        progress_reporter_send_gate_result(training->reporter, result.passes_gate, result.reason);
    }
    g_free(result.reason);
    retrainer_free(loader.retrainer);
    return ret;
}

static int train_from_scratch(training_run_t *training, db_t *db, const model_t *active_model,
                              ntc_error_t *err)
{
    store_sample_loader_t loader = { training->reporter };
    training->learn.window =
        model_get_window(active_model).payload_packets; /* The window that the flows were recorded with. */
    int ret = flow_samples_init(&loader.flow_samples, err);
    if (ret == NTC_OK)
        ret = db_sample_labelled_flows(db, FROM_SCRATCH_MAX_FLOWS_PER_CLASS, on_stored_flow, &loader, err);
    if (ret == NTC_OK && loader.flow_count == 0)
        ret = ntc_fail(
            err, NTC_EINPUT,
            "no stored flow has a label; add labels with 'ntcctl label add' or 'ntcctl label import'");
    if (ret == NTC_OK)
        ret = train_from_samples(training, loader.flow_samples.samples, err);
    flow_samples_clear(&loader.flow_samples);
    if (ret != NTC_OK || !training->model)
        return ret;
    ret = retrain_model(training, db, training->model, err);
    return ret == NTC_ENOTFOUND ? NTC_OK : ret; /* Too few flows have a name. */
}

int train_from_store(training_run_t *training, ntc_error_t *err)
{
    db_t *db = nullptr;
    model_t *active_model = nullptr;
    int ret = db_open(training->options->db, &db, err);
    if (ret == NTC_OK)
        ret = load_active_model(db, training->options, &active_model, err);
    if (ret == NTC_OK)
        ret = training->options->from_scratch ? train_from_scratch(training, db, active_model, err)
                                              : retrain_model(training, db, active_model, err);
    model_unref(active_model);
    db_close(db);
    return ret;
}
