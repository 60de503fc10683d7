/* Live libpcap handles on one interface or on several joined ones ("eth1+eth2"), one per capture thread. Each
 * packet is delivered to exactly one handle of the group. A handle is not thread-safe. */
#pragma once

#include "config/config.h"
#include "packet/frame.h"

/** The timeout after which the kernel delivers a partially filled block of packets. */
enum {
    CAPTURE_BUFFER_TIMEOUT_MS = 50
};

typedef struct capture_handle capture_handle_t;

/** Opens settings->threads handles, or none on failure. Returns -ENETDOWN if `interface` exists but is
 * down. */
int capture_handle_open_group(const char *interface, const capture_settings_t *settings,
                              capture_handle_t **handles, ntc_error_t *err);
void capture_handle_close(capture_handle_t *handle); /* Accepts nullptr. */

/** Returns true if the handle may be readable, and false only if `timeout_ms` elapsed without an event. */
bool capture_handle_wait_readable(capture_handle_t *handle, int timeout_ms);

typedef void capture_frame_fn(void *context, const frame_t *frame);

/** Calls `on_frame` for each frame of one block, without blocking. Returns the frame count, or an error code
 * if the handle is no longer usable. */
int capture_handle_read_frames(capture_handle_t *handle, capture_frame_fn *on_frame, void *context,
                               ntc_error_t *err);

/** Returns -ENETDOWN if the interface is down or has no carrier, and NTC_ENOTFOUND if its name no longer
 * refers to the interface that was opened. */
int capture_handle_check_interface(capture_handle_t *handle, ntc_error_t *err);

/** Applies flow.decapsulate to the distribution of packets in the handle's group. */
int capture_handle_set_decapsulation(capture_handle_t *handle, bool decapsulate, ntc_error_t *err);

/** Returns the packets dropped since the previous call because this handle's buffer was full. */
uint32_t capture_handle_read_kernel_drops(capture_handle_t *handle);
/** Returns the packets dropped since the previous call by the interface or its driver. Use one handle of a
 * group. */
uint64_t capture_handle_read_interface_drops(capture_handle_t *handle);
