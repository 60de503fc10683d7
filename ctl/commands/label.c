/* The `label` commands: add, import, list and remove. */
#include "base/text.h"
#include "ctl/command.h"
#include "ctl/commands/label_change.h"
#include "ctl/commands/label_import.h"
#include "detect/event.h"
#include "record/flow_text.h"

/* Counting a rule's flows scans every row, so `label list` omits rule counts beyond this many scanned rows
 * in total. */
enum {
    MAX_ROWS_TO_COUNT = 5000000
};

G_DEFINE_AUTOPTR_CLEANUP_FUNC(label_import_result_t, label_import_result_free)

static int parse_label_options(command_context_t *context, label_change_t *change, flow_filter_t *filter)
{
    int ret = context_parse_filter(context, filter);
    if (ret == NTC_OK)
        ret = context_parse_integer(context, OPTION_FLOW, 1, INT64_MAX, &change->flow_id);
    if (ret != NTC_OK)
        return ret;
    bool is_rule = filter_count_conditions(filter) > 0;
    if (is_rule && change->flow_id)
        return ntc_fail(context->err, NTC_EUSAGE, "--flow cannot be combined with another condition");
    if (!is_rule && !change->flow_id)
        return ntc_fail(context->err, NTC_EUSAGE,
                        "no flows selected: pass --flow ID, or any of --domain, --host, --port, --proto, "
                        "--since, --until");
    return NTC_OK;
}

/* Prints a notice if the active model has no class `name`, because a typo would otherwise create a class
 * silently. */
static void warn_if_new_class(command_context_t *context, const char *name)
{
    g_autoptr(model_t) model = nullptr;
    if (strcmp(name, CLASS_ATTACK) == 0 || context_load_model(context, nullptr, &model) != NTC_OK ||
        model_find_class(model, name) >= 0)
        return;
    text_suggestion_t suggestion = { .word = name };
    for (size_t i = 0; i < model_get_class_count(model); i++)
        text_suggestion_add_candidate(&suggestion, model_get_class_name(model, i));
    if (suggestion.best_match && suggestion.distance <= 1)
        writer_print_line(context->out, TEXT_STYLE_WARNING, "%s is a new class; the model already has %s.",
                          name, suggestion.best_match);
    else
        writer_print_line(context->out, TEXT_STYLE_PLAIN, "%s is a new class.", name);
}

static void print_training_hint(command_context_t *context)
{
    g_autofree char *command_prefix = context_format_command_prefix(context);
    g_autofree char *quoted_path = g_shell_quote(context->db_path);
    if (context_uses_daemon(context))
        writer_print_line(context->out, TEXT_STYLE_PLAIN, "To teach the model too: %s train --wait --promote",
                          command_prefix);
    else
        writer_print_line(context->out, TEXT_STYLE_PLAIN,
                          "To teach a model too: ntc-train --db %s -o site.model", quoted_path);
}

int command_run_label_add(command_context_t *context)
{
    flow_filter_t filter;
    label_change_t change = { .added_class = context->arguments[0], .filter = &filter };
    label_add_result_t added = {};
    uint64_t match_count = 1;
    int ret = parse_label_options(context, &change, &filter);
    if (ret == NTC_OK)
        ret = context_load_status_and_db(context);
    if (ret == NTC_OK && !change.flow_id)
        ret = db_count_rule_matches(context->db, &filter, LABEL_RULE_MAX_BACKFILL_FLOWS, &match_count,
                                    &change.after_id, context->err);
    if (ret == NTC_OK)
        ret = label_change_apply(context, &change, &added);
    if (ret != NTC_OK)
        return ret;
    g_autofree char *class_name = db_get_class_spelling(context->db, change.added_class);
    writer_write_field(context->out, "id", nullptr, value_from_integer(added.id));
    writer_write_field(context->out, "name", nullptr, value_from_text(class_name));
    writer_write_field(context->out, "matched", nullptr, value_from_count(match_count));
    writer_write_field(context->out, "changed", nullptr, value_from_bool(added.changed));
    writer_print_line(context->out, TEXT_STYLE_PLAIN, "%s matched%s: %s (label %" PRId64 "%s).",
                      format_quantity(match_count, "flow").text, change.flow_id ? "" : " so far", class_name,
                      added.id, added.changed ? "" : ", which already exists");
    if (change.after_id && added.changed)
        writer_print_line(context->out, TEXT_STYLE_PLAIN, "The newest %s of them are kept for training.",
                          value_format(value_from_count(LABEL_RULE_MAX_BACKFILL_FLOWS)).text);
    warn_if_new_class(context, class_name);
    print_training_hint(context);
    return NTC_OK;
}

static void write_row_diagnostics(writer_t *out, const char *key, const char *title,
                                  const label_import_diagnostics_t *rows)
{
    size_t count = rows->messages ? rows->messages->len : 0;
    writer_open_section(out, SECTION_TABLE, key, nullptr);
    for (size_t i = 0; i < count; i++)
        writer_write_row(
            out, &(writer_field_t){ { "note", title }, value_from_text(rows->messages->pdata[i]) }, 1);
    if (rows->count > count)
        writer_print_line(out, TEXT_STYLE_PLAIN, "... and %s more",
                          value_format(value_from_count(rows->count - count)).text);
    writer_close_section(out);
}

static void write_import(writer_t *out, const label_import_result_t *result, const label_add_result_t *stored)
{
    writer_write_field(out, "format", "Format", value_from_text(result->format));
    writer_write_field(out, "matched", "Rows matched", value_from_count(result->matched));
    writer_write_field(out, "unmatched", "Rows unmatched", value_from_count(result->unmatched.count));
    writer_write_field(out, "refused", "Rows rejected", value_from_count(result->rejected.count));
    writer_write_field(out, "skipped", result->skipped ? "Rows with no application" : nullptr,
                       value_from_count(result->skipped));
    writer_write_field(out, "flows", "Flows labelled", value_from_count(result->labels.flow_count));
    writer_write_field(out, "id", stored->id ? "Label" : nullptr,
                       value_make_optional(stored->id, value_from_integer(stored->id)));
    writer_write_field(out, "changed", nullptr, value_from_bool(stored->changed));
    write_row_diagnostics(out, "unmatched_rows", "Unmatched:", &result->unmatched);
    write_row_diagnostics(out, "refused_rows", "Rejected:", &result->rejected);
}

int command_run_label_import(command_context_t *context)
{
    g_autoptr(label_import_result_t) result = nullptr;
    label_add_result_t stored = {};
    int ret = context_load_status_and_db(context);
    if (ret == NTC_OK)
        ret = label_import_match_file(context->db, context->arguments[0], context->option[OPTION_MAP],
                                      &result, context->err);
    if (ret == NTC_OK)
        ret = label_change_apply(context, &(label_change_t){ .import = &result->labels }, &stored);
    if (ret != NTC_OK)
        return ret;
    write_import(context->out, result, &stored);
    if (stored.changed)
        print_training_hint(context);
    else
        writer_print_line(context->out, TEXT_STYLE_PLAIN, "Nothing changed.");
    return NTC_OK;
}

static void add_condition(GString *text, const char *name, value_t value)
{
    if (value.kind != VALUE_NULL)
        g_string_append_printf(text, "%s%s %s", text->len ? ", " : "", name,
                               value.kind == VALUE_TEXT ? value.text : value_format(value).text);
}

static void write_label(writer_t *out, const label_t *label, value_t flows, writer_cells_fn *write_cells)
{
    bool is_import = label->origin == LABEL_IMPORT;
    value_t flow = value_make_optional(label->origin == LABEL_FLOW, value_from_integer(label->flow_id));
    g_autoptr(GString) conditions = g_string_new(is_import ? label->name : nullptr);
    add_condition(conditions, "flow", flow);
    const writer_field_t first_cells[] = {
        { { "id", "ID" }, value_from_integer(label->id) },
        { { "name", "CLASS" }, value_make_optional(!is_import, value_from_text(label->name)) },
        { { "origin", "ORIGIN" }, value_from_text(label_get_origin_name(label->origin)) },
        { { "flows", "FLOWS" }, flows },
        { { "created", "ADDED" }, value_from_time(label->created_ns) },
        { { "file" }, value_make_optional(is_import, value_from_text(label->name)) },
        { { "flow" }, flow },
    };
    g_autoptr(GArray) cells = g_array_new(false, false, sizeof(writer_field_t));
    g_array_append_vals(cells, first_cells, G_N_ELEMENTS(first_cells));

    for (size_t i = 0; i < filter_condition_count; i++) {
        const filter_condition_t *condition = &filter_conditions[i];
        if (!condition->rule_column)
            continue;
        writer_field_t cell = { { condition->name }, filter_get_operand(&label->match, condition) };
        g_array_append_val(cells, cell);
        bool is_protocol = condition->type == OPERAND_PROTOCOL && cell.value.kind != VALUE_NULL;
        add_condition(conditions, condition->name,
                      is_protocol ? value_from_safe_text(flow_format_protocol(cell.value.integer).text)
                                  : cell.value);
    }
    if (label->last_id)
        g_string_append(conditions, " (quota reached: keeps no new flows for training)");
    const writer_field_t last_cells[] = { { { nullptr, "MATCHES" }, value_from_text(conditions->str) },
                                          { { "full" }, value_from_bool(label->last_id) } };
    g_array_append_vals(cells, last_cells, G_N_ELEMENTS(last_cells));
    write_cells(out, (const writer_field_t *)cells->data, cells->len);
}

int command_run_label_list(command_context_t *context)
{
    g_autoptr(GArray) labels = nullptr;
    db_stats_t db_stats;
    int ret = context_open_db(context);
    if (ret == NTC_OK)
        ret = db_get_stats(context->db, &db_stats, context->err);
    if (ret == NTC_OK)
        ret = db_list_labels(context->db, &labels, context->err);
    if (ret != NTC_OK)
        return ret;
    writer_open_section(context->out, SECTION_TABLE, nullptr, nullptr);
    write_label(context->out, &(label_t){ .origin = LABEL_RULE }, value_make_null(), writer_write_header);
    uint64_t rows_read = 0;
    for (size_t i = 0; ret == NTC_OK && i < labels->len; i++) {
        const label_t *label = &g_array_index(labels, label_t, i);
        uint64_t flows = label->flow_count;
        bool is_rule = label->origin == LABEL_RULE;
        rows_read += is_rule ? db_stats.row_count : 0;
        bool is_counted = !is_rule || rows_read <= MAX_ROWS_TO_COUNT;
        if (is_rule && is_counted)
            ret = db_count_rule_flows(context->db, label, &flows, context->err);
        write_label(context->out, label, value_make_optional(is_counted, value_from_count(flows)),
                    writer_write_row);
    }
    if (labels->len == 0)
        writer_print_line(context->out, TEXT_STYLE_PLAIN,
                          "There are no labels yet; 'ntcctl flows --unknown' shows where to start.");
    return ret;
}

int command_run_label_remove(command_context_t *context)
{
    label_change_t change = {};
    char *id_or_name = context->arguments[0];
    bool is_id = id_or_name[strspn(id_or_name, G_CSET_DIGITS)] == '\0';
    int ret = is_id ? context_parse_id_argument(context, 0, &change.removed_id) : NTC_OK;
    if (!is_id)
        change.removed_class = id_or_name;
    if (ret == NTC_OK)
        ret = label_change_apply(context, &change, &(label_add_result_t){});
    if (ret != NTC_OK)
        return ret;
    writer_write_field(context->out, "removed", nullptr,
                       is_id ? value_from_integer(change.removed_id) : value_from_text(id_or_name));
    writer_print_line(context->out, TEXT_STYLE_PLAIN, "Removed %s %s.", is_id ? "label" : "every label of",
                      id_or_name);
    return NTC_OK;
}
