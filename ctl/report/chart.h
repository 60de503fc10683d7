/* SVG charts. Coordinates are percentages and font sizes are fixed, so the charts scale to any width. */
#pragma once

#include "ctl/report/html.h"

enum {
    CHART_PALETTE_SIZE = 8,
    COLOUR_OTHER = CHART_PALETTE_SIZE,
    COLOUR_UNKNOWN,
    CHART_COLOUR_COUNT
};
enum {
    COLOUR_PRIMARY = 0,
    COLOUR_ERROR = CHART_PALETTE_SIZE - 1
};
enum {
    CHART_MAX_STEPS = 100
};

/** The data of a stacked column chart over time, with one series per colour. */
typedef struct {
    int64_t start_ns, step_ns;
    size_t step_count;
    value_kind_t kind;                     /* VALUE_BYTES or VALUE_FRACTION. */
    const char *names[CHART_COLOUR_COUNT]; /* nullptr for an unused colour. */
    double values[CHART_MAX_STEPS][CHART_COLOUR_COUNT];
} chart_series_t;

void chart_draw_series(GString *page, const chart_series_t *series, int height);
void chart_draw_legend(GString *page, const chart_series_t *series);

/** Draws one row of a ranking, with a bar that is `fraction` of the full width. */
void chart_draw_bar(GString *page, const char *name, const char *caption, value_t value, double fraction,
                    int colour);

/** `counts` is a row-major class_count x class_count matrix with one row per true class. A cell's opacity
 * shows its fraction of the row total. */
void chart_draw_confusion_matrix(GString *page, const char *const *classes, const double *counts,
                                 size_t class_count);
