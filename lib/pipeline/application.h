/* The applications that the packet headers define, and that the ensemble therefore need not learn. */
#pragma once

#include "record/record.h"

/** Call after the ensemble's prediction is in `record`, and before any service or rule applies. Sets the
 * application from the IP protocol, or from the server port of a TLS flow. Its class replaces WWW and
 * UNKNOWN; any other class was learned from labels, and is kept with the ensemble's application. */
void application_resolve(flow_record_t *record);
