/* Inside lib/store: the tables, the views over them, and the format's version. */
#pragma once

#include "store/db/sql.h"

/** steps[n] takes a database from version n to n + 1. */
typedef struct {
    const char *const *steps;
    int version;
} schema_t;

const schema_t *schema_current(void);

/** The version of the open database, which is 0 if it is empty. Fails if it is another program's or newer. */
int schema_version(db_t *db, const schema_t *schema);
/** Brings the tables and the views up to date. Call it inside a transaction. */
void schema_migrate(db_t *db, const schema_t *schema);
