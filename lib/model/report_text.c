#include "model/report_text.h"

#include <glib.h>
#include <string.h>

#include "base/text.h"
#include "model/model.h"

static const json_t *get_member(const json_t *object, const char *key)
{
    return json_object_get(object, key);
}

static double get_number(const json_t *object, const char *key)
{
    return json_number_value(get_member(object, key));
}

/** Returns the decimal places for the test scores of `report`. Few test groups do not justify four. */
static int get_score_precision(const json_t *report)
{
    const json_t *group_count = get_member(get_member(report, "test"), "groups");
    return group_count && json_number_value(group_count) < 100 ? 2 : 4;
}

static char *get_printable_name(const json_t *string)
{
    const char *text = json_is_string(string) ? json_string_value(string) : "?";
    /* Only an override ensemble has this class: it is the fallback to the base ensemble. */
    return text_escape_unprintable(strcmp(text, CLASS_UNKNOWN) == 0 ? "(other)" : text);
}

/** Pads to `width` UTF-8 characters; printf pads by bytes. */
static void write_name(FILE *out, const json_t *name, int width)
{
    g_autofree char *text = get_printable_name(name);
    fprintf(out, "%s%*s", text, MAX(width - (int)g_utf8_strlen(text, -1), 0), "");
}

/** Returns the longest name length in `array`, at least `width` and at most 60. The names are the elements,
 * or their `key` members if `key` is not nullptr. */
static int get_max_name_width(const json_t *array, const char *key, int width)
{
    for (size_t i = 0; i < json_array_size(array); i++) {
        const json_t *sample = json_array_get(array, i);
        g_autofree char *text = get_printable_name(key ? get_member(sample, key) : sample);
        width = MAX(width, (int)g_utf8_strlen(text, -1));
    }
    return MIN(width, 60);
}

static void write_summary(FILE *out, const json_t *report)
{
    g_autofree char *method = get_printable_name(get_member(report, "method"));
    const json_t *rows = get_member(report, "rows"), *groups = get_member(report, "groups");
    fprintf(out, "Method    %s, seed %.0f\n", method, get_number(report, "seed"));
    fprintf(out, "Training  %.0f rows in %.0f groups, %zu classes, %.0f columns\n", get_number(rows, "train"),
            get_number(groups, "train"), json_array_size(get_member(report, "classes")),
            get_number(report, "columns"));
    if (get_number(rows, "test") == 0) {
        fputs("Test      none: there are too few groups for a holdout set\n", out);
        return;
    }
    g_autofree char *source = get_printable_name(get_member(report, "test_source"));
    fprintf(out, "Test      %.0f rows in %.0f groups, %s%s\n", get_number(rows, "test"),
            get_number(groups, "test"), source,
            json_is_true(get_member(report, "refitted")) ? "; included in the refit after evaluation" : "");
}

static void write_search(FILE *out, const json_t *report)
{
    const json_t *rounds = get_member(report, "search");
    size_t selected_count = json_array_size(get_member(report, "features"));
    if (json_array_size(rounds) == 0) {
        fprintf(out, "\nFeatures: %zu, with no search\n", selected_count);
        return;
    }
    int width = get_max_name_width(rounds, "feature", 7);
    fprintf(out, "\nFeatures: the filter kept %zu, the search selected %zu\n",
            json_array_size(get_member(report, "filter")), selected_count);
    fprintf(out, "  round  %-*s   score\n", width, "feature");
    for (size_t i = 0; i < json_array_size(rounds); i++) {
        const json_t *round = json_array_get(rounds, i);
        fprintf(out, "  %5zu  ", i + 1);
        write_name(out, get_member(round, "feature"), width);
        fprintf(out, "  %.4f%s\n", get_number(round, "score"),
                json_is_false(get_member(round, "kept")) ? "  not kept" : "");
    }
}

static void write_variants(FILE *out, const json_t *report)
{
    static const struct {
        const char *key, *name, *description;
    } variants[] = {
        { "pntc", "PNTC", "before pruning" },
        { "pntc_se", "PNTC-SE", "after accuracy pruning" },
        { "pntc_se_dm", "PNTC-SE-DM", "after diversity pruning" },
    };
    const json_t *pruning = get_member(report, "pruning");
    fprintf(out, "\nTrees: lambda %.4f, mean disagreement %.4f\n", get_number(pruning, "lambda"),
            get_number(pruning, "mean_disagreement"));
    fputs("  ensemble    trees  accuracy  macro-F1\n", out);
    for (size_t i = 0; i < G_N_ELEMENTS(variants); i++) {
        const json_t *variant = get_member(get_member(report, "variants"), variants[i].key);
        fprintf(out, "  %-10s  %5.0f", variants[i].name, get_number(variant, "trees"));
        if (json_is_number(get_member(variant, "accuracy")))
            fprintf(out, "  %8.*f  %8.*f", get_score_precision(report), get_number(variant, "accuracy"),
                    get_score_precision(report), get_number(variant, "macro_f1"));
        else
            fprintf(out, "  %8s  %8s", "-", "-");
        fprintf(out, "  %s\n", variants[i].description);
    }
}

static void write_curve(FILE *out, const json_t *curve)
{
    if (json_array_size(curve) > 0)
        fputs("\nBy number of features\n  features  accuracy  macro-F1\n", out);
    for (size_t i = 0; i < json_array_size(curve); i++) {
        const json_t *point = json_array_get(curve, i);
        fprintf(out, "  %8.0f  %8.4f  %8.4f\n", get_number(point, "features"), get_number(point, "accuracy"),
                get_number(point, "macro_f1"));
    }
}

static void write_classes(FILE *out, const json_t *classes, int digits)
{
    int width = get_max_name_width(classes, "class", 5);
    fprintf(out, "  %-*s      rows  precision  recall      F1\n", width, "class");
    for (size_t i = 0; i < json_array_size(classes); i++) {
        const json_t *class = json_array_get(classes, i);
        fputs("  ", out);
        write_name(out, get_member(class, "class"), width);
        fprintf(out, "  %8.0f  %9.*f  %6.*f  %6.*f\n", get_number(class, "rows"), digits,
                get_number(class, "precision"), digits, get_number(class, "recall"), digits,
                get_number(class, "f1"));
    }
}

static int get_cell_width(const json_t *rows)
{
    double max_count = 10;
    for (size_t i = 0; i < json_array_size(rows); i++)
        for (size_t k = 0; k < json_array_size(json_array_get(rows, i)); k++)
            max_count = MAX(max_count, json_number_value(json_array_get(json_array_get(rows, i), k)));
    return snprintf(nullptr, 0, "%.0f", MIN(max_count, 1e12));
}

/* Columns are numbered, because a dozen class names would exceed the terminal width. */
static void write_confusion(FILE *out, const json_t *confusion)
{
    const json_t *names = get_member(confusion, "classes"), *rows = get_member(confusion, "rows");
    int width = get_max_name_width(names, nullptr, 0), cell_width = get_cell_width(rows);
    fprintf(out, "\nConfusion: a row for each true class, a column for each predicted class\n%*s", width + 6,
            "");
    for (size_t k = 0; k < json_array_size(names); k++)
        fprintf(out, " %*zu", cell_width, k + 1);
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i);
        fprintf(out, "\n  %3zu ", i + 1);
        write_name(out, json_array_get(names, i), width);
        for (size_t k = 0; k < json_array_size(row); k++) {
            double count = json_number_value(json_array_get(row, k));
            if (count > 0)
                fprintf(out, " %*.0f", cell_width, count);
            else
                fprintf(out, " %*s", cell_width, ".");
        }
    }
    fputc('\n', out);
}

static void write_test(FILE *out, const json_t *report, const json_t *test)
{
    int digits = get_score_precision(report), percent_digits = digits > 2;
    fprintf(out,
            "\nOn the test rows: accuracy %.*f, macro-F1 %.*f; coverage %.*f%%, selective accuracy %.*f%%\n",
            digits, get_number(test, "accuracy"), digits, get_number(test, "macro_f1"), percent_digits,
            100 * get_number(test, "answered"), percent_digits, 100 * get_number(test, "answered_accuracy"));
    const json_t *interval = get_member(test, "accuracy_interval");
    if (interval)
        fprintf(out, "95%% confidence interval of the accuracy: %.*f to %.*f, from %.0f groups\n", digits,
                json_number_value(json_array_get(interval, 0)), digits,
                json_number_value(json_array_get(interval, 1)), get_number(test, "groups"));
    if (json_object_get(test, "application_recall"))
        fprintf(out, "Applications: recall %.1f%%, precision %.1f%%\n",
                100 * get_number(test, "application_recall"),
                100 * get_number(test, "application_precision"));
    write_classes(out, get_member(report, "by_class"), digits);
    write_confusion(out, get_member(report, "confusion"));
}

static void write_folds(FILE *out, const json_t *cross_validation, int digits)
{
    const json_t *folds = get_member(cross_validation, "folds");
    fprintf(out,
            "Cross-validation: %zu folds, split by group\n  fold      rows    groups  accuracy  macro-F1\n",
            json_array_size(folds));
    for (size_t i = 0; i < json_array_size(folds); i++) {
        const json_t *fold = json_array_get(folds, i);
        fprintf(out, "  %4zu  %8.0f  %8.0f  %8.*f  %8.*f\n", i + 1, get_number(fold, "rows"),
                get_number(fold, "groups"), digits, get_number(fold, "accuracy"), digits,
                get_number(fold, "macro_f1"));
    }
    static const char *const statistics[][2] = { { "mean", "mean" }, { "sd", "standard deviation" } };
    for (size_t i = 0; i < G_N_ELEMENTS(statistics); i++)
        fprintf(out, "  %-24s  %8.*f  %8.*f\n", statistics[i][1], digits,
                get_number(get_member(cross_validation, "accuracy"), statistics[i][0]), digits,
                get_number(get_member(cross_validation, "macro_f1"), statistics[i][0]));
}

void report_write_evaluation_text(FILE *out, const json_t *report)
{
    const json_t *test = get_member(report, "test");
    if (get_member(report, "cross_validation"))
        write_folds(out, get_member(report, "cross_validation"), get_score_precision(report));
    else
        fprintf(out, "Test      %.0f rows in %.0f groups\n", get_number(test, "rows"),
                get_number(test, "groups"));
    write_test(out, report, test);
}

static void write_retraining(FILE *out, const json_t *retraining)
{
    const json_t *classes = get_member(retraining, "classes"),
                 *relabeled = get_member(retraining, "overruled"),
                 *not_learned = get_member(retraining, "not_learned");
    int width = get_max_name_width(classes, "class", 0);
    fprintf(out,
            "\nRetrained on %.0f labelled and %.0f unlabelled flows; (other) falls back to the base model\n",
            get_number(retraining, "labelled"), get_number(retraining, "unlabelled"));
    for (size_t i = 0; i < json_array_size(classes); i++) {
        const json_t *class = json_array_get(classes, i);
        fputs("  ", out);
        write_name(out, get_member(class, "class"), width);
        fprintf(out, "  %8.0f flows%s\n", get_number(class, "flows"),
                get_number(class, "flows") == 0          ? "  kept from an earlier training"
                : json_is_true(get_member(class, "new")) ? "  new class"
                                                         : "");
    }
    for (size_t i = 0; i < json_array_size(relabeled); i++) {
        const json_t *change = json_array_get(relabeled, i);
        g_autofree char *application = get_printable_name(get_member(change, "application"));
        g_autofree char *old_class = get_printable_name(get_member(change, "was")),
                        *new_class = get_printable_name(get_member(change, "now"));
        fprintf(out, "  %s was %s and is now %s\n", application, old_class, new_class);
    }
    for (size_t i = 0; i < json_array_size(not_learned); i++) {
        const json_t *class = json_array_get(not_learned, i);
        g_autofree char *name = get_printable_name(get_member(class, "class"));
        bool is_inseparable = g_strcmp0(json_string_value(get_member(class, "cause")), "inseparable") == 0;
        fprintf(out, "  %s was not learned: %s\n", name,
                is_inseparable ? "its flows resemble other traffic" : "it has too few flows");
    }
}

static void write_decision(FILE *out, const json_t *retraining)
{
    g_autofree char *reason = get_printable_name(get_member(retraining, "reason"));
    fprintf(out, "Promotion gate %s: %s\n",
            json_is_true(get_member(retraining, "no_worse")) ? "passed" : "failed", reason);
    const json_t *groups = get_member(retraining, "gate");
    int width = get_max_name_width(groups, "name", 4);
    if (json_array_size(groups) > 0)
        fprintf(out,
                "\nCorrect predictions on the test flows\n  %-13s  %-*s     flows    active  candidate\n",
                "group", width, "name");
    for (size_t i = 0; i < json_array_size(groups); i++) {
        const json_t *group = json_array_get(groups, i);
        fputs("  ", out);
        write_name(out, get_member(group, "kind"), 15);
        write_name(out, get_member(group, "name"), width);
        fprintf(out, "  %8.0f  %8.0f  %9.0f%s\n", get_number(group, "flows"),
                get_number(group, "active_correct"), get_number(group, "candidate_correct"),
                json_is_true(get_member(group, "harmed")) ? "  harmed" : "");
    }
}

static void write_services(FILE *out, const json_t *report)
{
    const size_t max_rows = 20;
    const json_t *test = get_member(report, "test"), *services = get_member(report, "by_service");
    fprintf(out,
            "\nServices: %.0f learned from %.0f named flows; on the %.0f most recent, recall %.1f%%, "
            "precision %.1f%%\n",
            get_number(report, "services"), get_number(report, "flows"), get_number(test, "flows"),
            100 * get_number(test, "recall"), 100 * get_number(test, "precision"));
    int width = get_max_name_width(services, "service", 7);
    fprintf(out, "  %-*s     flows    tested   correct\n", width, "service");
    for (size_t i = 0; i < MIN(json_array_size(services), max_rows); i++) {
        const json_t *service = json_array_get(services, i);
        fputs("  ", out);
        write_name(out, get_member(service, "service"), width);
        fprintf(out, "  %8.0f  %8.0f  %8.0f\n", get_number(service, "flows"),
                get_number(service, "test_flows"), get_number(service, "correct"));
    }
    if (json_array_size(services) > max_rows)
        fprintf(out, "  and %zu more, which --json lists\n", json_array_size(services) - max_rows);
}

static void write_site(FILE *out, const json_t *report, const json_t *retraining)
{
    const json_t *services = get_member(report, "services");
    write_decision(out, retraining);
    if (get_number(retraining, "labelled") > 0 || json_array_size(get_member(retraining, "classes")) > 0)
        write_retraining(out, retraining);
    if (json_is_object(services)) {
        write_services(out, services);
        write_search(out, get_member(services, "training"));
        write_variants(out, get_member(services, "training"));
    }
}

void report_write_text(FILE *out, const json_t *report)
{
    const json_t *retraining = get_member(report, "site");
    if (json_is_object(retraining)) {
        write_site(out, report, retraining);
        fputs("\nThe last training of classes\n", out);
    }
    write_summary(out, report);
    write_search(out, report);
    write_variants(out, report);
    write_curve(out, get_member(report, "curve"));
    if (json_is_object(get_member(report, "test")))
        write_test(out, report, get_member(report, "test"));
}
