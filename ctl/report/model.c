/* The model section of the HTML report. The training report can come from an imported model file, so any
 * JSON member may be missing. */
#include "ctl/commands/model_report.h"
#include "ctl/report/chart.h"
#include "ctl/report/sections.h"

static value_t get_fraction(const json_t *object, const char *key)
{
    const json_t *number = json_object_get(object, key);
    return value_make_optional(json_is_number(number), value_from_fraction(json_number_value(number)));
}

static const char *get_name(const json_t *array, size_t index)
{
    const char *name = json_string_value(json_array_get(array, index));
    return name ? name : "?";
}

static void write_tiles(GString *page, const model_t *model, const json_t *test)
{
    formatted_text_t selective_accuracy = value_format(get_fraction(test, "answered_accuracy"));
    html_write_tile(page, "Accuracy", get_fraction(test, "accuracy"), "on held-out flows");
    html_write_tile(page, "Macro-F1", get_fraction(test, "macro_f1"), "unweighted mean over classes");
    html_write_tile(page, "Coverage", get_fraction(test, "answered"),
                    format_text("%s of those correct", selective_accuracy.text).text);
    html_write_tile(
        page, "Trees", value_from_count(model_get_tree_count(model)),
        format_text("on %s", format_quantity(model_get_feature_count(model), "feature").text).text);
}

/* Returns the description of feature `name`, or for a pattern such as client_shape_* the names in `features`
 * that match it (g_free). */
static char *describe_feature(const char *name, const json_t *features)
{
    int feature_index = feature_find(name);
    if (feature_index >= 0)
        return g_strdup(feature_get_info(feature_index)->description);
    GString *members = g_string_new(nullptr);
    for (size_t i = 0; strchr(name, '*') && i < json_array_size(features); i++)
        if (g_pattern_match_simple(name, get_name(features, i)))
            g_string_append_printf(members, "%s%s", members->len ? ", " : "", get_name(features, i));
    return g_string_free(members, FALSE);
}

static void write_features(GString *page, const json_t *report)
{
    const json_t *features = json_object_get(report, "features"), *search = json_object_get(report, "search");
    html_begin_card(page, "Chosen features", "In selection order, with the score after each was added.",
                    true);
    html_append(page, "<div class=\"columns\">\n");
    for (size_t i = 0; i < json_array_size(search); i++) {
        const json_t *round = json_array_get(search, i);
        const char *name = json_string_value(json_object_get(round, "feature"));
        if (!name || !json_is_true(json_object_get(round, "kept")))
            continue;
        double score = json_number_value(json_object_get(round, "score"));
        g_autofree char *numbered_name = g_strdup_printf("%zu. %s", i + 1, name);
        g_autofree char *description = describe_feature(name, features);
        chart_draw_bar(page, numbered_name, description, value_from_fraction(score), score, COLOUR_PRIMARY);
    }
    if (json_array_size(search) == 0) {
        g_autofree char *feature_list = describe_feature("*", features);
        html_append(page, "<p>No feature selection was run: %s</p>\n", feature_list);
    }
    html_append(page, "</div>\n");
    html_end_card(page);
}

static void write_pruning(GString *page, const json_t *variants)
{
    static const writer_name_t stages[] = {
        { "pntc", "Unpruned (PNTC)" },
        { "pntc_se", "After accuracy pruning (PNTC-SE)" },
        { "pntc_se_dm", "After diversity pruning (PNTC-SE-DM)" },
    };
    double max_trees = 0;
    html_begin_card(page, "Pruning", "The trees left after each stage.", true);
    for (size_t i = 0; i < G_N_ELEMENTS(stages); i++) {
        const json_t *variant = json_object_get(variants, stages[i].key);
        double tree_count = json_number_value(json_object_get(variant, "trees"));
        max_trees = MAX(max_trees, tree_count);
        chart_draw_bar(page, stages[i].title,
                       format_text("accuracy %s", value_format(get_fraction(variant, "accuracy")).text).text,
                       value_from_real(tree_count), divide_or_zero(tree_count, max_trees), COLOUR_PRIMARY);
    }
    html_end_card(page);
}

static void write_confusion_matrix(GString *page, const json_t *confusion)
{
    const json_t *names = json_object_get(confusion, "classes"), *rows = json_object_get(confusion, "rows");
    size_t class_count = MIN(json_array_size(names), 2 * (size_t)MODEL_MAX_CLASSES);
    const char **classes = g_new(const char *, class_count);
    double *counts = g_new(double, class_count * class_count);
    for (size_t row = 0; row < class_count; row++) {
        classes[row] = get_name(names, row);
        if (strcmp(classes[row], CLASS_UNKNOWN) == 0)
            classes[row] = "(other)"; /* The override ensemble's fallback to the base ensemble. */
        for (size_t column = 0; column < class_count; column++)
            counts[row * class_count + column] =
                json_number_value(json_array_get(json_array_get(rows, row), column));
    }
    html_begin_card(page, "Confusion matrix",
                    class_count ? "Test flows: a row for each true class, a column for each top class."
                                : "This model had no test flows.",
                    true);
    if (class_count)
        chart_draw_confusion_matrix(page, classes, counts, class_count);
    html_end_card(page);
    g_free(classes);
    g_free(counts);
}

void report_write_model_section(const model_t *model, GString *page)
{
    json_auto_t *report = model_report_parse(model);
    html_append(page, "<header><h2>The model</h2><p>%s has %zu classes.%s</p></header>\n",
                model_get_id(model), model_get_class_count(model),
                model_has_override(model)
                    ? " It was retrained at this site, and the metrics are from that retraining."
                    : "");
    write_tiles(page, model, json_object_get(report, "test"));
    write_features(page, report);
    write_pruning(page, json_object_get(report, "variants"));
    write_confusion_matrix(page, json_object_get(report, "confusion"));
}
