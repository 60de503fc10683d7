/* A destination of flow records. An implementation embeds record_sink_t as its first member. */
#pragma once

#include "record/record.h"

typedef struct record_sink record_sink_t;

struct record_sink {
    /** Called concurrently by every pipeline; the sink copies what it keeps. A flow's record may arrive
     * several times with flow.end == FLOW_OPEN, and then arrives once with its end reason. The store sets id
     * and stored_s and applies the rules, so only the detector precedes it.
     *
     * During live capture a sink never blocks or fails: it drops and counts what its queue cannot hold. For
     * files it blocks until there is capacity, and once it has failed it fails on every call. */
    int (*write_batch)(record_sink_t *sink, flow_record_t *records, size_t count);
};

enum {
    SINK_LIST_CAPACITY = 8
};

typedef struct {
    record_sink_t *sinks[SINK_LIST_CAPACITY];
    size_t count;
} sink_list_t;

/** Appends a sink, unless it is nullptr. */
static inline void sink_list_add(sink_list_t *list, record_sink_t *sink)
{
    if (sink)
        list->sinks[list->count++] = sink;
}

/** Writes the records to each sink in order, and stops at the first error. */
static inline int sink_list_write_batch(const sink_list_t *list, flow_record_t *records, size_t count)
{
    int ret = NTC_OK;
    for (size_t i = 0; i < list->count && count > 0 && ret == NTC_OK; i++)
        ret = list->sinks[i]->write_batch(list->sinks[i], records, count);
    return ret;
}
