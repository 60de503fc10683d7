/* Synthetic raw IPv4 frames, and a meter wrapper that asserts the invariants that hold for any input. */
#pragma once

#include "flow/meter.h"

enum {
    TEST_FRAME_MAX_SIZE = 256
};

/** A packet between the client 10.0.0.1 and the server 10.0.0.2 port 443. */
typedef struct {
    int64_t time_ns;
    uint16_t client_port;
    bool from_server;
    uint8_t tcp_flags; /* 0 selects UDP. */
    uint32_t seq;
    uint8_t payload_length; /* At most 200. */
} test_packet_t;

frame_t make_test_frame(uint8_t bytes[TEST_FRAME_MAX_SIZE], test_packet_t packet);

typedef struct checked_meter checked_meter_t;

/** Uses settings, window and report_open_flows from `options`. A failed assertion aborts. */
checked_meter_t *checked_meter_new(meter_options_t options);
/** Passes the meter a heap copy that ends with the frame's last byte, so that a sanitizer detects any
 * overread. */
void checked_meter_add_frame(checked_meter_t *checked, frame_t frame);
/** Ends all flows, asserts that the counters are consistent, frees `checked`, and returns the counters. */
counters_t checked_meter_finish(checked_meter_t *checked);

/** Reads the capture file in `bytes` into a checked meter, and returns the last read's return code. Stops
 * after MAX_FRAMES frames, because a small compressed input can contain millions. */
int checked_meter_read_capture(const void *bytes, size_t size, uint64_t *frame_count);
