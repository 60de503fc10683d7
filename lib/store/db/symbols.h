/* Internal to lib/store: the table `name`, which maps symbols to the integer ids that rows hold. Each
 * connection caches it. A symbol of nullptr has the id 0. */
#pragma once

#include "record/record.h"
#include "store/db/sql.h"

/** Returns nullptr if no symbol has that id. */
symbol_t db_get_symbol(db_t *db, int64_t id);
/** Returns the id of a symbol, and inserts it if it is new. Requires a write transaction. */
int64_t db_intern_symbol(db_t *db, symbol_t symbol);

void symbol_cache_free(symbol_cache_t *cache); /* Accepts nullptr. */
