/* A confusion matrix, and the metrics computed from it. */
#pragma once

#include <stddef.h>

typedef struct {
    size_t class_count;
    double *cells; /* Rows are true classes, columns are predicted classes. */
} confusion_matrix_t;

confusion_matrix_t confusion_new(size_t class_count);
void confusion_clear(confusion_matrix_t *confusion);

static inline double *confusion_get_cell(const confusion_matrix_t *confusion, size_t true_class,
                                         size_t predicted)
{
    return &confusion->cells[true_class * confusion->class_count + predicted];
}

typedef struct {
    double row_count, precision, recall, f1;
} confusion_class_metrics_t;

confusion_class_metrics_t confusion_compute_class_metrics(const confusion_matrix_t *confusion, size_t index);
double confusion_compute_accuracy(const confusion_matrix_t *confusion);
/** The mean F1 of the classes that have rows. */
double confusion_compute_macro_f1(const confusion_matrix_t *confusion);

/** Returns 0 unless denominator > 0. */
static inline double divide_or_zero(double numerator, double denominator)
{
    return denominator > 0 ? numerator / denominator : 0;
}
