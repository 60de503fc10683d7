#include "learn/evaluation/confusion.h"

#include <glib.h>

confusion_matrix_t confusion_new(size_t class_count)
{
    return (confusion_matrix_t){ class_count, g_new0(double, class_count * class_count) };
}

void confusion_clear(confusion_matrix_t *confusion)
{
    g_free(confusion->cells);
    *confusion = (confusion_matrix_t){};
}

confusion_class_metrics_t confusion_compute_class_metrics(const confusion_matrix_t *confusion, size_t index)
{
    double row_count = 0, predicted_count = 0, correct_count = *confusion_get_cell(confusion, index, index);
    for (size_t other = 0; other < confusion->class_count; other++) {
        row_count += *confusion_get_cell(confusion, index, other);
        predicted_count += *confusion_get_cell(confusion, other, index);
    }
    return (confusion_class_metrics_t){ .row_count = row_count,
                                        .precision = divide_or_zero(correct_count, predicted_count),
                                        .recall = divide_or_zero(correct_count, row_count),
                                        .f1 =
                                            divide_or_zero(2 * correct_count, row_count + predicted_count) };
}

double confusion_compute_accuracy(const confusion_matrix_t *confusion)
{
    double correct_count = 0, row_count = 0;
    for (size_t c = 0; c < confusion->class_count; c++) {
        correct_count += *confusion_get_cell(confusion, c, c);
        row_count += confusion_compute_class_metrics(confusion, c).row_count;
    }
    return divide_or_zero(correct_count, row_count);
}

double confusion_compute_macro_f1(const confusion_matrix_t *confusion)
{
    double sum = 0, nonempty_class_count = 0;
    for (size_t c = 0; c < confusion->class_count; c++) {
        confusion_class_metrics_t metrics = confusion_compute_class_metrics(confusion, c);
        sum += metrics.f1;
        nonempty_class_count += metrics.row_count > 0;
    }
    return divide_or_zero(sum, nonempty_class_count);
}
