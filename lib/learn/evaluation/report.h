/* Builds the JSON training report; train.h lists its members. */
#pragma once

#include <jansson.h>

#include "learn/ensemble/forest.h"
#include "learn/selection/fsms.h"

json_t *report_new(const training_context_t *context, const fsms_t *fsms);
void report_add_test(json_t *report, const training_context_t *context, const forest_t *forest,
                     const forest_test_result_t results[VARIANT_COUNT]);
/** Returns the report's `test` object. */
json_t *report_build_test(const forest_test_result_t *result, bool has_applications);
/** Adds by_class and confusion. `names` has one entry for each class of `confusion`. */
void report_add_classes(json_t *report, const char *const *names, const confusion_matrix_t *confusion);
void report_add_curve_point(json_t *report, size_t feature_count, const forest_test_result_t *result);
/** Adds the pruning results and returns the serialized report. The caller frees the string. */
char *report_finish(json_t *report, const forest_t *forest);
