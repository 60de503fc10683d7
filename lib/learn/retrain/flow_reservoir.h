/* Stratified reservoir sampling of a site's flows for retraining: a bounded number per label and endpoint. */
#pragma once

#include <glib.h>

#include "flow/flow.h"

typedef struct {
    flow_t flow;
    int64_t stored_s;                /* The Unix time at which the flow was stored. */
    const char *service;             /* nullptr unless the flow itself shows a server name. */
    const char *label, *application; /* nullptr if unlabelled; the application is optional. */
    bool is_labelled_by_rule;
    bool is_server_label; /* The label is a rule that names a host or a domain. */

    /* Set by the reservoir. */
    uint64_t endpoint_hash; /* Of the server's address, protocol, port and name. */
    bool is_test;
} site_flow_t;

typedef struct {
    /* Copies (site_flow_t) without server_name, whose label and application are results of g_intern_string.
     */
    GPtrArray *flows;
    GHashTable *buckets;
    GHashTable *seen_counts; /* Interned label (or nullptr) -> flows added, including those not sampled. */
    GStringChunk *services;
} flow_reservoir_t;

void flow_reservoir_init(flow_reservoir_t *reservoir);
void flow_reservoir_clear(flow_reservoir_t *reservoir);

void flow_reservoir_add(flow_reservoir_t *reservoir, const site_flow_t *flow);
size_t flow_reservoir_get_seen_count(const flow_reservoir_t *reservoir, const char *label);

/** Marks as test flows the most recent quarter of each label, and of the unlabelled flows of each endpoint.
 */
void flow_reservoir_split(flow_reservoir_t *reservoir);
