/* A format and its destination. An implementation embeds export_output_t as its first member. Only the thread
 * of its export queue calls it. */
#pragma once

#include "base/clock.h"
#include "record/record.h"

/** The longest that a row is queued before a flush, and the interval between retries. */
constexpr int64_t EXPORT_FLUSH_INTERVAL_NS = 250 * NS_PER_MS;
constexpr int EXPORT_POLL_TIMEOUT_MS = 200;

typedef struct export_output export_output_t;

struct export_output {
    /** Encodes a finished row into the output's buffer. */
    void (*add_record)(export_output_t *output, const flow_record_t *record);
    /** Appends complete lines to the buffer. Optional. */
    void (*add_lines)(export_output_t *output, const char *lines);
    /** Writes the buffer; called at least every EXPORT_FLUSH_INTERVAL_NS, also if the buffer is empty. After
     * an error the unwritten part remains for the next call. Returns -EAGAIN if the destination accepted
     * nothing for EXPORT_POLL_TIMEOUT_MS. */
    int (*flush)(export_output_t *output, ntc_error_t *err);
    /** Makes the next flush open the destination again. Optional. */
    void (*reopen)(export_output_t *output);
    void (*destroy)(export_output_t *output);

    /* These count rows and lines. */
    uint64_t written_count;
    uint64_t rejected_count; /* Written, and then reported as undeliverable. */
};
