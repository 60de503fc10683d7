/* Internal to lib/store: the classes that labels use. Names that differ only in letter case are one class. */
#pragma once

#include "store/db/sql.h"

/** Call it once for the classes of a new label or import, before resolving them. */
void label_classes_prepare(db_t *db, const char *const *names, size_t count);
/** Returns the spelling that the class already has, or `name` for a new class, which it registers (g_free).
 * An invalid name, or one class too many, sets the connection's error. */
char *label_classes_resolve(db_t *db, const char *name);
/** Defines the SQL functions fold_case(name) and bundled_spelling(name), which migrations use. */
void label_classes_define_functions(db_t *db);
