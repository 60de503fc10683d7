#include "ctl/report/chart.h"

#include <math.h>
#include <time.h>

enum {
    MAX_TIME_LABELS = 7,
    DAY_S = 86400,
    MIN_SPAN_FOR_MONTHS_S = 300 * DAY_S,
    CELL_WIDTH = 42,
    CELL_HEIGHT = 30,
    CHAR_WIDTH_PX = 9,
    MAX_LABEL_CHARS = 18
};

/* Returns the grid spacing: 1, 2 or 5 times a power of ten, so that at most five intervals cover `y_max`. */
static double compute_grid_step(double y_max)
{
    double power = pow(10, floor(log10(y_max / 5)));
    return power * (y_max <= 5 * power ? 1 : y_max <= 10 * power ? 2 : y_max <= 25 * power ? 5 : 10);
}

/* Returns the upper limit of the y axis. */
static double draw_grid(GString *page, const chart_series_t *series)
{
    double y_max = series->kind == VALUE_FRACTION ? 0.05 : 5;
    for (size_t step = 0; step < series->step_count; step++) {
        double sum = 0;
        for (int colour = 0; colour < CHART_COLOUR_COUNT; colour++)
            sum += series->values[step][colour];
        y_max = MAX(y_max, sum);
    }
    double grid_step = compute_grid_step(y_max);
    int interval_count = (int)ceil(y_max / grid_step - 1e-9);
    for (int line = 0; line <= interval_count; line++) {
        double y = 100 - 100.0 * line / interval_count;
        formatted_text_t label = series->kind == VALUE_FRACTION
                                     ? format_text("%.0f%%", 100 * grid_step * line)
                                     : value_format(value_from_bytes(grid_step * line));
        html_append(page,
                    "<line x2=\"100%%\" y1=\"%.2f%%\" y2=\"%.2f%%\"/>"
                    "<text x=\"-8\" y=\"%.2f%%\" dy=\"4\" text-anchor=\"end\">%s</text>\n",
                    y, y, y, label.text);
    }
    return grid_step * interval_count;
}

static struct tm get_local_time(const chart_series_t *series, int64_t step)
{
    time_t step_time = (series->start_ns + step * series->step_ns) / NS_PER_S;
    struct tm local_time = {};
    localtime_r(&step_time, &local_time);
    return local_time;
}

static int64_t get_span_s(const chart_series_t *series)
{
    return series->step_ns / NS_PER_S * (int64_t)series->step_count;
}

static formatted_text_t format_tick_label(const chart_series_t *series, size_t step)
{
    int64_t span_s = get_span_s(series);
    struct tm local_time = get_local_time(series, (int64_t)step);
    formatted_text_t out = { "" };
    if (span_s > MIN_SPAN_FOR_MONTHS_S)
        strftime(out.text, sizeof(out.text), "%b %Y", &local_time);
    else if (span_s > 6 * DAY_S)
        strftime(out.text, sizeof(out.text), "%b %e", &local_time);
    else if (span_s > DAY_S)
        strftime(out.text, sizeof(out.text), "%a %H:%M", &local_time);
    else
        strftime(out.text, sizeof(out.text), series->step_ns < 60 * NS_PER_S ? "%H:%M:%S" : "%H:%M",
                 &local_time);
    return out;
}

/* Divides local time into round periods, such as 10 minutes or 2 months, and returns the index of the one in
 * which `step` starts. The first step of each period has a label. */
static int64_t get_label_period(const chart_series_t *series, int64_t step)
{
    static const int64_t periods_s[] = { 2,          5,          10,        30,    60,        120,
                                         300,        600,        900,       1800,  3600,      2 * 3600,
                                         3 * 3600,   6 * 3600,   12 * 3600, DAY_S, 2 * DAY_S, 7 * DAY_S,
                                         14 * DAY_S, 28 * DAY_S, 56 * DAY_S };
    int64_t step_s = series->step_ns / NS_PER_S, span_s = get_span_s(series);
    struct tm local_time = get_local_time(series, step);
    if (span_s > MIN_SPAN_FOR_MONTHS_S) {
        int64_t months = 1 + span_s / (MAX_TIME_LABELS * 31 * DAY_S);
        return (12 * (int64_t)local_time.tm_year + local_time.tm_mon) / months;
    }
    size_t i = 0;
    while (i + 1 < G_N_ELEMENTS(periods_s) &&
           (periods_s[i] * MAX_TIME_LABELS < span_s || periods_s[i] % step_s != 0 || periods_s[i] == step_s))
        i++;
    return (series->start_ns / NS_PER_S + step * step_s + local_time.tm_gmtoff) / periods_s[i];
}

void chart_draw_series(GString *page, const chart_series_t *series, int height)
{
    html_append(
        page,
        "<div class=\"plot\" style=\"--height:%dpx\"><svg role=\"img\" aria-label=\"Columns over time\">\n",
        height);
    double y_max = draw_grid(page, series), width = 100.0 / (double)MAX(series->step_count, 12);
    size_t label_count = 0;
    for (size_t step = 0; step < series->step_count; step++) {
        double x = width * (double)step, y = 100;
        formatted_text_t time_text =
            value_format(value_from_time(series->start_ns + (int64_t)step * series->step_ns));
        for (int colour = 0; colour < CHART_COLOUR_COUNT; colour++) {
            double value = series->values[step][colour];
            if (value <= 0)
                continue;
            y -= 100 * value / y_max;
            html_append(page,
                        "<rect class=\"c%d\" x=\"%.2f%%\" y=\"%.2f%%\" width=\"%.2f%%\" height=\"%.2f%%\">"
                        "<title>%s, %s: %s</title></rect>\n",
                        colour, x + 0.07 * width, y, 0.86 * width, 100 * value / y_max, time_text.text,
                        series->names[colour],
                        value_format(series->kind == VALUE_FRACTION ? value_from_fraction(value)
                                                                    : value_from_bytes(value))
                            .text);
        }
        bool starts_period = series->step_count == 1 || get_label_period(series, (int64_t)step) !=
                                                            get_label_period(series, (int64_t)step - 1);
        if (starts_period && x < 92)
            html_append(page, "<text class=\"%s\" x=\"%.2f%%\" y=\"100%%\" dy=\"18\">%s</text>\n",
                        label_count++ % 2 ? "minor" : "major", x, format_tick_label(series, step).text);
    }
    html_append(page, "</svg></div>\n");
}

void chart_draw_legend(GString *page, const chart_series_t *series)
{
    html_append(page, "<div class=\"legend\">");
    for (int colour = 0; colour < CHART_COLOUR_COUNT; colour++)
        if (series->names[colour])
            html_append(page, "<span><i class=\"c%d\"></i>%s</span>", colour, series->names[colour]);
    html_append(page, "</div>\n");
}

void chart_draw_bar(GString *page, const char *name, const char *caption, value_t value, double fraction,
                    int colour)
{
    html_append(page,
                "<div class=\"bar\"><span>%s&#8194;<small>%s</small></span><b>%s</b>"
                "<svg aria-hidden=\"true\"><rect class=\"c%d\" width=\"%.2f%%\" height=\"6\" "
                "rx=\"3\"/></svg></div>\n",
                name, caption, value_format(value).text, colour, 100 * CLAMP(fraction, 0, 1));
}

static void draw_class_name(GString *page, const char *name, const char *transform, const char *anchor)
{
    bool is_truncated = g_utf8_strlen(name, -1) > MAX_LABEL_CHARS;
    g_autofree char *display_name =
        is_truncated ? g_utf8_substring(name, 0, MAX_LABEL_CHARS - 1) : g_strdup(name);
    html_append(page, "<text transform=\"%s\" text-anchor=\"%s\">%s%s</text>\n", transform, anchor,
                display_name, is_truncated ? "…" : "");
}

static void draw_confusion_row(GString *page, const char *const *classes, const double *counts,
                               size_t class_count, size_t row)
{
    double sum = 0;
    for (size_t column = 0; column < class_count; column++)
        sum += counts[column];
    for (size_t column = 0; column < class_count; column++) {
        size_t x = column * CELL_WIDTH, y = row * CELL_HEIGHT;
        double opacity = 0.12 + 0.88 * sqrt(divide_or_zero(counts[column], sum));
        if (counts[column] <= 0)
            continue;
        html_append(
            page,
            "<g><title>%s predicted as %s: %s</title>"
            "<rect class=\"c%d\" x=\"%zu\" y=\"%zu\" width=\"%d\" height=\"%d\" rx=\"4\" opacity=\"%.2f\"/>"
            "<text class=\"count%s\" x=\"%zu\" y=\"%zu\">%.0f</text></g>\n",
            classes[row], classes[column],
            value_format(value_from_fraction(divide_or_zero(counts[column], sum))).text,
            row == column ? COLOUR_PRIMARY : COLOUR_ERROR, x + 1, y + 1, CELL_WIDTH - 2, CELL_HEIGHT - 2,
            opacity, opacity > 0.7 ? " strong" : "", x + CELL_WIDTH / 2, y + CELL_HEIGHT / 2 + 4,
            counts[column]);
    }
}

void chart_draw_confusion_matrix(GString *page, const char *const *classes, const double *counts,
                                 size_t class_count)
{
    size_t label_chars = 4;
    for (size_t i = 0; i < class_count; i++)
        label_chars = CLAMP((size_t)g_utf8_strlen(classes[i], -1), label_chars, MAX_LABEL_CHARS);
    size_t left_margin = label_chars * CHAR_WIDTH_PX + 8, top_margin = left_margin * 3 / 4;
    html_append(page,
                "<div class=\"scroll\"><svg role=\"img\" aria-label=\"Confusion matrix\" width=\"%zu\" "
                "height=\"%zu\">"
                "<g transform=\"translate(%zu %zu)\">\n",
                left_margin + class_count * CELL_WIDTH + top_margin, top_margin + class_count * CELL_HEIGHT,
                left_margin, top_margin);
    for (size_t i = 0; i < class_count; i++) {
        html_append(page, "<rect class=\"empty\" y=\"%zu\" width=\"%zu\" height=\"%d\" rx=\"4\"/>",
                    i * CELL_HEIGHT + 1, class_count * CELL_WIDTH, CELL_HEIGHT - 2);
        draw_class_name(page, classes[i],
                        format_text("translate(-8 %zu)", i * CELL_HEIGHT + CELL_HEIGHT / 2 + 4).text, "end");
        draw_class_name(page, classes[i],
                        format_text("translate(%zu -6) rotate(-45)", i * CELL_WIDTH + CELL_WIDTH / 2).text,
                        "start");
        draw_confusion_row(page, classes, counts + i * class_count, class_count, i);
    }
    html_append(page, "</g></svg></div>\n");
}
