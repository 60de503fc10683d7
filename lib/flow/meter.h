/* The flow meter: aggregates frames into flows. Its clock is driven by packet timestamps. */
#pragma once

#include "flow/flow_event.h"
#include "flow/names/dns_cache.h"
#include "flow/preprocess.h"

typedef struct {
    flow_settings_t settings;
    flow_window_t window;
    /* on_flow_event is called when a flow ends. If report_open_flows is set, it is also called for an open
     * flow: when its window fills, when its server name changes after an event, and 2 s after the first
     * packet that no event has covered. */
    bool report_open_flows;
    flow_event_fn *on_flow_event;
    flow_event_fn
        *on_flow_opened; /* Optional: called after a flow's first packet, but not for continuations. */
    void *context;
    dns_cache_t *dns_cache; /* Shared with other meters. If nullptr, the meter has its own. */
} meter_options_t;

typedef struct meter meter_t; /* Not thread-safe; callbacks run on the calling thread. Cheap to create. */

int meter_new(const meter_options_t *options, meter_t **out, ntc_error_t *err);
void meter_free(meter_t *meter); /* Accepts nullptr. Emits no events for open flows. */

/** Applies `settings` and `window`. Flow windows that are already full do not change. */
void meter_configure(meter_t *meter, const flow_settings_t *settings, flow_window_t window);

/** Adds `frame` to a short queue, which is flushed when full and before any other operation on the flows. */
void meter_add_frame(meter_t *meter, const frame_t *frame);
void meter_flush(meter_t *meter);
/** Advances the clock to now_ns without a packet, and expires flows. */
void meter_advance_clock(meter_t *meter, int64_t now_ns);
void meter_end_all_flows(meter_t *meter, flow_end_reason_t reason);

/** To decode on another thread, copy this preprocessor and pass its output to meter_add_packets. source_index
 * is the index of the file: if a new file starts more than the idle timeout before the current packet time,
 * all flows end. The packets are released. */
const preprocessor_t *meter_get_preprocessor(const meter_t *meter);
void meter_add_packets(meter_t *meter, uint32_t source_index, const preprocessed_packet_t *packets,
                       size_t count);

/** The disposition counters sum to `packets` after meter_end_all_flows; before that, out-of-order fragments
 * may be pending. */
const counters_t *meter_get_counters(meter_t *meter);
uint32_t meter_count_open_flows(meter_t *meter);
