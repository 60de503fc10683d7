/* Recognizes the columns of published flow tables that must not be features: identifiers, which a model would
 * memorize, and other forms of the label. */
#pragma once

#include "table/table_layout.h"

/** Sets the role of each column of `layout`, and its class_column. */
void column_roles_assign(table_layout_t *layout);
