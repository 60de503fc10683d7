/* The sections of the HTML report. */
#pragma once

#include "ctl/context.h"

/** Appends the page heading and the traffic statistics for `period` to `page`. */
int report_write_traffic_section(command_context_t *context, const flow_filter_t *period, GString *page);
/** Writes the totals and rankings of that section to context->out. */
int report_write_traffic_data(command_context_t *context, const flow_filter_t *period);
/** Appends nothing if no event lies in `period`. */
int report_write_events_card(command_context_t *context, const flow_filter_t *period, GString *page);
void report_write_model_section(const model_t *model, GString *page);
