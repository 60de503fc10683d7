/* An insertion-ordered set of names, such as classes. Names that differ only in letter case or Unicode
 * normalization are equal. */
#pragma once

#include <stdint.h>

#include "base/error.h"

typedef struct name_set name_set_t;

name_set_t *name_set_new(void);
void name_set_free(name_set_t *set); /* Accepts nullptr. */

/** Returns the 0-based index of `name` in insertion order, or an error code if it is not valid UTF-8. */
int name_set_add(name_set_t *set, const char *name, ntc_error_t *err);
uint32_t name_set_get_count(const name_set_t *set);
/** Returns the name at `index` as it was first added. The set owns the string. */
const char *name_set_get(const name_set_t *set, uint32_t index);

/** Returns `name` NFKC-normalized and case-folded, or nullptr if it is not valid UTF-8. Free the result with
 * g_free. */
char *name_fold_case(const char *name);
