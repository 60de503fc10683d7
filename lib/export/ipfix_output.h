/* Sends rows to an IPFIX collector: transport sessions, sequence numbers, template refresh and pacing. */
#pragma once

#include "export/output.h"
#include "export/settings.h"

/** Opens no socket; the first flush does. */
export_output_t *ipfix_output_new(const ipfix_settings_t *settings, const collector_address_t *address);
